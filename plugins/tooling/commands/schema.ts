import { Flags } from "@oclif/core";
import { BaseCommand, featuresOf, optionsOf } from "nucleon/internal";
import { ruleFileSchema } from "../../iptables/index.ts";
import { cloudSchema, jsonSchemaOf } from "../cloud-schema.ts";

export class Schema extends BaseCommand {
  static override summary = "Print the JSON Schema of the cloud file, for editors.";
  static override description =
    "To use it, start the cloud file with this line: # yaml-language-server: $schema=cloud.schema.json";
  static override examples = ["<%= config.bin %> schema > cloud.schema.json", "<%= config.bin %> schema --rules"];
  static override flags = { rules: Flags.boolean({ summary: "The schema of an iptables rule set instead." }) };

  async run(): Promise<void> {
    const { flags } = await this.input(Schema);
    const options = optionsOf(featuresOf(this.config));
    const schema = flags.rules ? jsonSchemaOf(ruleFileSchema) : cloudSchema(options);
    this.show(schema, () => JSON.stringify(schema, null, 2));
  }
}
