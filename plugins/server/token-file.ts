import { digest, invalidInput, quote } from "nucleon/internal";
import { type CloudEntry, CloudsFile } from "./clouds-file.ts";
import type { Transaction } from "./storage/transaction.ts";
import type { TokenChange } from "./tokens.ts";

export interface Destination {
  path: string;
  /** The entry's name, if the user chose one. */
  cloud?: string;
  /** The API's address, if the user gave one. */
  url?: string;
  /** Where the server last listened. */
  usualUrl: string;
}

/** The entry of a clouds.yaml that a token goes into. It is never one that holds another token that may still work. */
export async function entryFor(
  db: Transaction,
  { before, after, secret }: TokenChange,
  { path, cloud, url, usualUrl }: Destination,
): Promise<{ file: CloudsFile; entry: CloudEntry }> {
  const file = new CloudsFile(path);
  const hashOf = ({ token }: CloudEntry): string | undefined => (typeof token === "string" ? digest(token) : undefined);
  const own = file.entries.filter((entry) => before && hashOf(entry) === before.hash);
  const token = secret ?? own[0]?.token;
  if (!token)
    throw invalidInput(
      path,
      `does not hold the token ${quote(after.id)}, and the server keeps only a hash of it`,
      "Add --rotate for a new secret; the old one then stops working.",
    );

  const live = new Set((await db.all("tokens")).map(({ hash }) => hash));
  const isRevoked = (entry: CloudEntry): boolean =>
    entry.endpoint === (url ?? usualUrl) &&
    String(entry.token).startsWith("nucleon_") &&
    !live.has(hashOf(entry) ?? "");
  const isFree = (name: string): boolean =>
    file.entries.every((entry) => entry.name !== name || own.includes(entry) || isRevoked(entry));
  const names = cloud ? [cloud] : [...own.map(({ name }) => name), "nucleon", `nucleon-${after.id}`];
  const name = names.find(isFree);
  if (name === undefined)
    throw invalidInput(
      path,
      `the cloud ${quote(names.at(-1) as string)} holds other credentials, which would be lost`,
      "Choose another name with --cloud, or remove that one from the file.",
    );
  const endpoint = url ?? own.find((entry) => entry.name === name)?.endpoint ?? usualUrl;
  return { file, entry: { name, endpoint, token } };
}
