import { Args, Flags } from "@oclif/core";
import { change, didYouMean, field, invalidInput, NucleonError, printWarning, quote, table } from "nucleon";
import { ROLES, type Token } from "../storage/tables.ts";
import type { Transaction } from "../storage/transaction.ts";
import { checkFlag, ServerCommand } from "./base.ts";

const name = Args.string({ description: "The token's name.", required: true });

const viewOf = ({ id, project_id, role, created_at }: Token) => ({ name: id, project_id, role, created_at });
const tableOf = (tokens: readonly Token[]): string =>
  table(
    ["name", "project", "role", "created"],
    tokens.map((token) => Object.values(viewOf(token))),
  );
const rightsOf = (token: Token | undefined): string | undefined =>
  token && `${token.role} of ${token.project_id} (${token.hash})`;

function word(where: string, text: string): string {
  if (text === "" || !field.text.safeParse(text).success)
    throw invalidInput(where, `${quote(text)} is not one line of up to 255 characters`);
  return text;
}

async function existing(db: Transaction, id: string): Promise<Token> {
  const token = await db.find("tokens", id);
  if (token) return token;
  const names = (await db.all("tokens")).map((one) => one.id);
  throw new NucleonError(
    "not-found",
    `there is no token ${quote(id)}`,
    didYouMean(id, names) ?? "`nucleon server token list` shows them.",
  );
}

export class AddToken extends ServerCommand {
  static override summary = "Make a token, and print a clouds.yaml with it.";
  static override description =
    "Only its hash is stored, so the secret is shown once. A token that exists keeps its secret, unless --rotate is given.";
  static override examples = ["<%= config.bin %> <%= command.id %> ci --project builds > clouds.yaml"];
  static override args = { name };
  static override flags = {
    ...checkFlag,
    project: Flags.string({ summary: "Its project; by default one named as the token.", helpValue: "ID" }),
    role: Flags.option({ summary: "What it may do; by default member.", options: ROLES })(),
    rotate: Flags.boolean({ summary: "Give it a new secret. The old one stops working at once." }),
    url: Flags.url({
      summary: "The API's address, for clouds.yaml; by default where the server last listened.",
      helpValue: "URL",
    }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(AddToken);
    const id = word("NAME", args.name);
    const project = flags.project === undefined ? undefined : word("--project", flags.project);
    const [{ putToken }, { cloudsOf, lastUrl }, { stringify }] = await Promise.all([
      import("../tokens.ts"),
      import("../clouds.ts"),
      import("yaml"),
    ]);
    const { before, after, secret, url } = await this.transact("write", async ({ db }) => ({
      ...(await putToken(db, id, { project_id: project, role: flags.role }, flags.rotate)),
      url: flags.url?.href.replace(/\/$/, "") ?? (await lastUrl(db)) ?? "http://127.0.0.1:9696",
    }));
    const changes = rightsOf(before) === rightsOf(after) ? [] : [change("token", id, before && "", "")];
    const outcome = { changed: changes.length > 0, changes, warnings: [] };
    if (!secret || flags.check) {
      if (!secret && !flags.json) printWarning(`the token ${quote(id)} keeps its secret; --rotate makes a new one`);
      return this.report(outcome);
    }
    const clouds = cloudsOf(url, secret);
    if (flags.json) this.report(outcome, { token: secret, ...clouds });
    else this.show(clouds, () => stringify(clouds).trimEnd());
  }
}

export class RemoveToken extends ServerCommand {
  static override summary = "Remove a token. It stops working at once.";
  static override examples = ["<%= config.bin %> <%= command.id %> ci"];
  static override args = { name };
  static override flags = checkFlag;

  async run(): Promise<void> {
    const { args } = await this.input(RemoveToken);
    const changed = await this.transact("write", async ({ db }) => {
      await db.deleteAll("tokens", { id: args.name });
      return db.changes("tokens").length > 0;
    });
    const warnings = changed ? [] : [`there is no token ${quote(args.name)}`];
    this.report({ changed, changes: changed ? [change("token", args.name, "", undefined)] : [], warnings });
  }
}

export class ListTokens extends ServerCommand {
  static override summary = "List the tokens, without their secrets.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];

  async run(): Promise<void> {
    await this.input(ListTokens);
    const tokens = await this.transact("read", ({ db }) => db.all("tokens"));
    this.show({ tokens: tokens.map(viewOf) }, () => tableOf(tokens));
  }
}

export class ShowToken extends ServerCommand {
  static override summary = "Show a token's project and role.";
  static override examples = ["<%= config.bin %> <%= command.id %> admin"];
  static override args = { name };

  async run(): Promise<void> {
    const { args } = await this.input(ShowToken);
    const token = await this.transact("read", ({ db }) => existing(db, args.name));
    this.show({ token: viewOf(token) }, () => tableOf([token]));
  }
}
