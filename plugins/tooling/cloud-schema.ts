import {
  collections,
  configSchema,
  isCollection,
  type Option,
  schemaOf,
  singularOf,
  topLevelKeys,
} from "nucleon/internal";
import * as z from "zod";

type JsonSchema = Record<string, unknown>;

/** Draft 7 is the one that every editor reads. */
export const jsonSchemaOf = (schema: z.ZodType): JsonSchema =>
  z.toJSONSchema(schema, { target: "draft-7", io: "input", unrepresentable: "any" });

/** Neutron has many more options than nucleon reads, so the known ones are offered, and others allowed. */
function optionsSchema(options: readonly Option[]): z.ZodType {
  const sections = Map.groupBy(options, ({ key }) => key.slice(0, key.indexOf(".")));
  const described = [...sections].map(([section, list]) => {
    const fields = list.map(({ key, description, fallback }) => [
      key.slice(section.length + 1),
      z
        .unknown()
        .optional()
        .describe(fallback ? `${description} Default: ${fallback}` : description),
    ]);
    return [section, z.looseObject(Object.fromEntries(fields)).nullish()];
  });
  return z.object(Object.fromEntries(described)).catchall(configSchema.valueType);
}

/** The fields and their types. What needs the whole file, such as references and clashes, is left to `apply --check`. */
export function cloudSchema(options: readonly Option[]): JsonSchema {
  const named = {
    ...Object.fromEntries(collections().map((name) => [singularOf(name), schemaOf(name)])),
    config: optionsSchema(options),
  };
  const definitions = Object.fromEntries(
    Object.entries(named).map(([name, schema]) => {
      const { $schema: _, ...body } = jsonSchemaOf(schema);
      return [name, body];
    }),
  );
  const reference = (name: string): JsonSchema => ({ $ref: `#/definitions/${name}` });
  const orEmpty = (schema: JsonSchema): JsonSchema => ({ anyOf: [schema, { type: "null" }] });
  Object.assign(definitions.host?.properties as JsonSchema, { config: orEmpty(reference("config")) });
  const lists = collections().map((name) => [name, { type: ["array", "null"], items: reference(singularOf(name)) }]);
  const otherKeys = [...topLevelKeys().keys()].filter((key) => !isCollection(key));
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "nucleon cloud file",
    type: "object",
    properties: { config: orEmpty(reference("config")), ...Object.fromEntries(lists) },
    // Valid, as in bodies saved from Neutron, but not offered to one who types.
    patternProperties: {
      [`^(${[...otherKeys, "agents"].join("|")})$|^x-|_links$`]: {},
    },
    additionalProperties: false,
    definitions,
  };
}
