import { appendFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { parse } from "yaml";
import { distributedCloud } from "../dvr/cloud.ts";
import { cloudFor } from "../firewall/cloud.ts";
import { BINARY, exampleCloud, ROOT } from "../support/lab.ts";
import { randomCloud } from "../support/random-cloud.ts";
import { vpcCloud } from "../vpc/cloud.ts";

const folder = mkdtempSync(join(tmpdir(), "nucleon-test-"));
afterAll(() => rmSync(folder, { recursive: true }));

const env = {
  PATH: `${dirname(BINARY)}:/usr/bin:/bin`,
  HOME: folder,
  NUCLEON_STATE_DIR: join(folder, "state"),
  TERM: "dumb",
};
const run = (program: string, ...args: string[]) =>
  execa(program, args, { cwd: folder, env, extendEnv: false, input: "", reject: false });
const nucleon = async (...args: string[]) => JSON.parse((await run("nucleon", ...args, "--json")).stdout);

function write(name: string, content: string): string {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), content);
  return name;
}

const COMPLETIONS = {
  "nucleon l3 router a": "nucleon l3 router add",
  "nucleon net add web --seg": "nucleon net add web --segment",
  "nucleon apply --set agent.l2_p": "nucleon apply --set agent.l2_population",
  "nucleon completion f": "nucleon completion fish",
  "nucleon apply my-cl": "nucleon apply my-cloud.yaml",
};

/** Types each line and a tab into a real terminal, with `nucleon` then printed instead of run. */
const TYPING_SCRIPT = `
zmodload zsh/zpty
zpty shell "$1"
zpty -w shell "$2"
shift 2
for line in "$@"; do
  zpty -w shell "$line"$'\\t\\C-aprintf "%s-%s" got it; echo " "'
  zpty -r shell reply '*got-it*'$'\\n'
  print -r -- "\${reply##*got-it}"
done
zpty -d shell`;

test.each([
  ["bash", "bash --norc -i", "source <(nucleon completion bash)"],
  ["zsh", "zsh -f -i", "bindkey -e; autoload compinit; compinit -u; source <(nucleon completion zsh)"],
  [
    "zsh from fpath",
    "zsh -f -i",
    "bindkey -e; nucleon completion zsh >_nucleon; fpath+=$PWD; autoload compinit; compinit -u -D",
  ],
])("%s completes commands, flags, options, choices and files", async (_, shell, setup) => {
  write("my-cloud.yaml", "");
  const { stdout } = await run(
    "timeout",
    "120",
    "zsh",
    "-fc",
    TYPING_SCRIPT,
    "typist",
    shell,
    setup,
    ...Object.keys(COMPLETIONS),
  );
  expect(
    stdout
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean),
  ).toEqual(Object.values(COMPLETIONS));
});

test("fish completes them too", async () => {
  write("my-cloud.yaml", "");
  const script = "nucleon completion fish | source; for line in $argv; complete -C $line | cut -f 1; end";
  const { stdout } = await run("fish", "--no-config", "-c", script, ...Object.keys(COMPLETIONS));
  expect(stdout.split("\n")).toEqual(Object.values(COMPLETIONS).map((line) => line.split(" ").at(-1)));
});

test.each([
  ["aply cloud.yaml", "apply"],
  ["l3 ruter add edge", "l3 router add"],
  ["help net ad", "net add"],
  ["complet", "completion"],
  ["apply --chek", "--check"],
  ["completion bsh", "bash"],
  ["topology --format mermad", "mermaid"],
])("nucleon %s suggests %s", async (line, meant) => {
  const { exitCode, stderr } = await run("nucleon", ...line.split(" "));
  expect([exitCode, stderr.split("hint: ")[1]]).toEqual([2, `Did you mean "${meant}"?`]);
});

/** The paths that Python's jsonschema finds fault with, in each document. */
async function faultsIn(schema: object, documents: object[]): Promise<string[][]> {
  const script = `import json, sys, jsonschema
from jsonschema.exceptions import best_match
schema, documents = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)
print(json.dumps([[".".join(map(str, best_match([e]).absolute_path)) for e in validator.iter_errors(d)] for d in documents]))`;
  const { stdout, stderr } = await run(
    "/usr/bin/python3",
    "-c",
    script,
    write("input.json", JSON.stringify([schema, documents])),
  );
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

test("the schema accepts what nucleon accepts, and finds misspelt keys and wrong types", async () => {
  const schema = await nucleon("schema");
  const manual = [
    "cloud-file",
    "conntrack-helpers",
    "ndp-proxy",
    "ipv6",
    "metadata",
    "metering",
    "port-forwarding",
    "qos",
    "security-groups",
    "trunks",
  ]
    .flatMap((page) => [...readFileSync(join(ROOT, `docs/${page}.md`), "utf8").matchAll(/```yaml\n(.*?)```/gs)])
    .map(([, text]) => parse(text))
    .filter((document) => !document.allowed_address_pairs);
  const random = fc.sample(randomCloud, { seed: 1, numRuns: 20 });
  const good = [exampleCloud(), distributedCloud(), vpcCloud(), cloudFor("openvswitch"), ...manual, ...random];
  expect((await faultsIn(schema, good)).flat()).toEqual([]);
  const bad = [
    { netwroks: [] },
    { networks: [{ mtuu: 1400 }] },
    { networks: [{ mtu: "big" }] },
    { subnets: [{ network_id: "web", description: null }] },
  ];
  expect(await faultsIn(schema, bad)).toEqual([[""], ["networks.0"], ["networks.0.mtu"], ["subnets.0"]]);
  expect(schema.definitions.config.properties.ovs.anyOf[0].properties.local_ip.description).toMatch(/tunnel/);

  const rules = parse(readFileSync(join(ROOT, "examples/rules.yaml"), "utf8"));
  expect(await faultsIn(await nucleon("schema", "--rules"), [rules, { ipv5: {} }])).toEqual([[], [""]]);
});

test("the check of the reference fails when a page is stale", async () => {
  const reference = (...flags: string[]) => run(process.execPath, join(ROOT, "bin/reference.ts"), folder, ...flags);
  expect(await reference()).toMatchObject({ exitCode: 0 });
  expect(readFileSync(join(folder, "commands.md"), "utf8")).toContain("## l3 router add");
  expect(await reference("--check")).toMatchObject({ exitCode: 0 });
  appendFileSync(join(folder, "commands.md"), "An edit.\n");
  expect(await reference("--check")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/commands.md is stale/),
  });
});

test("ansible install converges, drops what an older version wrote, and spares a user's files", async () => {
  const install = (...flags: string[]) => nucleon("ansible", "install", "collections", ...flags);
  const modules = "collections/ansible_collections/nucleon/net/plugins/modules";
  const planned = await install("--check");
  expect(existsSync(join(folder, "collections"))).toBe(false);
  expect(await install()).toEqual(planned);
  expect(await install()).toMatchObject({ changed: false });

  write(`${modules}/old.sh`, readFileSync(join(folder, modules, "apply.sh"), "utf8"));
  write(`${modules}/mine.py`, "# mine\n");
  expect((await install()).changes).toEqual([{ action: "delete", kind: "file", id: join(folder, modules, "old.sh") }]);
  write(`${modules}/port.sh`, "# mine\n");
  expect((await install()).error.message).toMatch(/port.sh: is there already/);
  expect(readFileSync(join(folder, modules, "port.sh"), "utf8")).toBe("# mine\n");
});
