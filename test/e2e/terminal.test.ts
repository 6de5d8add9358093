import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { BINARY, ROOT } from "./support/lab.ts";

const folder = mkdtempSync(join(tmpdir(), "nucleon-terminal-"));
afterAll(() => rmSync(folder, { recursive: true }));

const NAME = "web\u202e\u009b\u001b[31m";
const ESCAPED = String.raw`web\u202e\u009b\u001b[31m`;
const state = JSON.parse(readFileSync(join(ROOT, "test/fixtures/state-1/state/model.json"), "utf8"));
state.content.cloud.networks[0].name = NAME;
writeFileSync(join(folder, "model.json"), JSON.stringify(state));
writeFileSync(join(folder, "cloud.yaml"), JSON.stringify({ [NAME]: 1 }));

/** What a terminal of this type receives. */
async function onTerminal(TERM: string, words: string): Promise<string> {
  const env = { TERM, PATH: process.env.PATH, NUCLEON_STATE_DIR: folder };
  const options = { env, extendEnv: false, cwd: folder, reject: false, input: "" };
  return (await execa("script", ["-qec", `${BINARY} ${words} --host n1`, "/dev/null"], options)).stdout;
}

test.each(["net list", "subnet list", "net list --json", "pin cloud.yaml"])(
  "%s shows a name's control characters, and a dumb terminal gets no escape sequence",
  async (words) => {
    const [coloured, plain] = await Promise.all([onTerminal("xterm", words), onTerminal("dumb", words)]);
    for (const output of [coloured, plain]) {
      expect(output).toContain(ESCAPED);
      expect(output).not.toMatch(/[\u202e\u009b]/);
    }
    expect([coloured.includes("\x1b["), plain.includes("\x1b")]).toEqual([!words.includes("--json"), false]);
  },
);

test("JSON keeps its meaning, and help is plain too", async () => {
  expect(JSON.parse(await onTerminal("xterm", "net list --json")).networks[0].name).toBe(NAME);
  expect(await onTerminal("dumb", "apply --help")).toSatisfy(
    (help) => help.includes("USAGE") && !help.includes("\x1b"),
  );
});
