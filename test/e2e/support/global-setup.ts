import { existsSync } from "node:fs";
import { execa } from "execa";
import { BINARY, ROOT } from "./lab.ts";

/** A run that was killed leaves its labs up. Their names hold the pid of the test that made them. */
async function endAbandonedLabs(): Promise<void> {
  const { labs } = JSON.parse((await execa(BINARY, ["lab", "list", "--json"])).stdout);
  for (const { name } of labs) {
    const pid = /^test-(\d+)-\d+$/.exec(name)?.[1];
    if (pid && !existsSync(`/proc/${pid}`)) await execa(BINARY, ["lab", "down", "--lab", name]);
  }
}

export default async function setup() {
  if (process.geteuid?.() !== 0) throw new Error("The e2e tests make namespaces, and so need root.");
  if (!process.env.NUCLEON_SKIP_BUILD) await execa(process.execPath, ["bin/build.ts"], { cwd: ROOT });
  await endAbandonedLabs();
  return endAbandonedLabs;
}
