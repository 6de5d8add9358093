import { chmodSync, chownSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { EXAMPLE, Lab, type Machine, ROOT, waitFor } from "./support/lab.ts";
import { keepSystemFilesPrivate } from "./support/private-files.ts";

const MANUAL = readFileSync(join(ROOT, "docs/plugins.md"), "utf8");
const codeBlock = (language: string, index = 0) =>
  [...MANUAL.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "gs"))][index][1];

/** It says when it has been loaded. */
const HELLO = `import { BaseCommand } from "nucleon";
console.error("loaded");
export const commands = { hello: class Hello extends BaseCommand {
  async run() { await this.input(Hello); this.show({ hello: true }, () => "hello"); }
} };`;

let lab: Lab;
let n1: Machine;
let count = 0;

/** Writes a plugin into a new folder of plugins, and returns the plugin's own folder. */
function plugin(source: string, manifest: object | string = {}): string {
  const folder = `plugins-${++count}/one`;
  lab.file(
    `${folder}/package.json`,
    typeof manifest === "string" ? manifest : JSON.stringify({ name: "one", ...manifest }),
  );
  return dirname(lab.file(`${folder}/index.ts`, source));
}
const loading = (folder: string) => ({ env: { NUCLEON_PLUGINS: dirname(folder) } });

beforeAll(async () => {
  process.umask(0o022);
  lab = await Lab.up(EXAMPLE, { static: true, apply: true });
  n1 = lab.on("n1");
  await keepSystemFilesPrivate(n1);
});
afterAll(() => lab?.down());

test("the example, in /etc/nucleon/plugins, blocks packets and has all that a built-in feature has", async () => {
  const web1 = lab.on("web1");
  const before = await n1.snapshot();
  await n1.run("install -d /etc/nucleon/plugins");
  await n1.run(["cp", "-r", join(ROOT, "examples/plugins/blocklist"), "/etc/nucleon/plugins/"]);
  expect(await n1.run("nucleon --help")).toMatch(/block +Addresses that nothing/);
  expect(await n1.run("nucleon complete -- block a")).toMatch(/^add\t/);
  expect(await n1.tryNucleon("block add 0.0.0.0/0")).toMatchObject({ status: 2, error: { code: "invalid-input" } });

  const planned = await n1.nucleon("block add 203.0.113.1 --reason scans --check");
  expect(await web1.ping("203.0.113.1")).toBe(true);
  expect(await n1.nucleon("block add 203.0.113.1 --reason scans")).toEqual(planned);
  expect(await web1.cannotPing("203.0.113.1")).toBe(true);
  expect(await web1.ping("10.0.2.10")).toBe(true);
  expect(await n1.nucleon("block add 2001:DB8::1/64")).toMatchObject({ changed: true });
  expect(await n1.nucleon("block remove 2001:db8::/64")).toMatchObject({ changed: true });
  expect(await n1.nucleon(["apply", EXAMPLE])).toMatchObject({ changed: false });
  expect(await n1.nucleon("block list")).toEqual({ blocks: [{ cidr: "203.0.113.1/32", reason: "scans" }] });

  await n1.run("ovs-ofctl del-flows br-int table=0,ip,nw_dst=203.0.113.1");
  expect(await n1.tryNucleon("status")).toMatchObject({ status: 3, drift: [{ kind: "flow" }] });
  await n1.nucleon("apply");
  await n1.nucleon("block add 10.0.2.10 --confirm-timeout 1");
  await waitFor(async () => (await n1.nucleon("block list")).blocks.length === 1, "the block to be undone");

  const task = { command: "block add", cidr: "203.0.113.1", reason: "scans" };
  const result = await n1.run(["nucleon", lab.file("args", JSON.stringify(task))]);
  expect(JSON.parse(result)).toMatchObject({ changed: false, changes: [] });

  await n1.run("rm -r /etc/nucleon/plugins/blocklist");
  await n1.nucleon("apply");
  expect(await n1.snapshot()).toEqual(before);
  expect(await web1.ping("203.0.113.1")).toBe(true);
});

test("the example adds a collection to the cloud file", async () => {
  const options = { env: { NUCLEON_PLUGINS: join(ROOT, "examples/plugins/blocklist") } };
  const withBlocks = (list: string) => [
    "apply",
    lab.file("blocks.yaml", `${readFileSync(EXAMPLE, "utf8")}blocks: ${list}\n`),
  ];
  const web1 = lab.on("web1");
  expect(await web1.ping("10.0.2.10")).toBe(true);
  const { changes } = await n1.nucleon(withBlocks("[{ cidr: 10.0.2.10 }]"), options);
  expect(changes).toContainEqual({ action: "create", kind: "block", id: "10.0.2.10/32" });
  expect(await web1.cannotPing("10.0.2.10")).toBe(true);
  expect((await n1.nucleon("schema", options)).properties).toHaveProperty("blocks");
  expect(await n1.tryNucleon("block remove 10.0.2.10", options)).toMatchObject({ status: 2 });
  expect(await n1.tryNucleon(withBlocks("[{ cidr: 0.0.0.0/0 }]"), options)).toMatchObject({
    status: 2,
    error: { message: expect.stringMatching(/blocks.yaml:\d+:\d+ blocks\[0\].cidr: would block everything/) },
  });
  await n1.nucleon(withBlocks("[]"), options);
  expect(await web1.ping("10.0.2.10")).toBe(true);
  await n1.nucleon(["apply", EXAMPLE]);
});

test("the manual's kind has its commands and module, and its resources wait while the plugin is away", async () => {
  const options = loading(plugin(codeBlock("ts", 1)));
  const names = async () => (await n1.nucleon("quarantine list", options)).quarantines.map(({ name }) => name);
  await n1.nucleon("port add spare --network web");
  await n1.nucleon("quarantine add q1 --port spare", options);
  await n1.nucleon("quarantine add q1 --days 3", options);
  const { port } = await n1.nucleon("port show spare");
  expect(await n1.nucleon("quarantine show q1", options)).toMatchObject({ quarantine: { port_id: port.id, days: 3 } });
  for (const [flags, complaint] of [
    ["--port spare", "is in two quarantines"],
    ["--port spore", 'quarantine q2 --port: there is no port "spore"'],
    ["--port web1 --days 31", "quarantine q2 --days: "],
  ])
    expect((await n1.tryNucleon(`quarantine add q2 ${flags}`, options)).error.message).toContain(complaint);

  const task = lab.file("args", JSON.stringify({ name: "q2", port: "web1" }));
  const result = await n1.run(["nucleon", "ansible", "module", "quarantine", task], options);
  expect(JSON.parse(result)).toMatchObject({ changed: true, quarantine: { name: "q2", days: 7 } });

  await n1.nucleon(["apply", EXAMPLE]);
  expect(await names()).toEqual(["q1", "q2"]);
  await n1.nucleon("port remove spare", options);
  expect(await names()).toEqual(["q2"]);
  await n1.nucleon("quarantine remove q2", options);
  expect(await names()).toEqual([]);
});

test("the manual's plugin works as printed, with its option", async () => {
  const options = loading(plugin(codeBlock("ts"), codeBlock("json")));
  const [web1, web2] = [lab.on("web1"), lab.on("web2")];
  await Promise.all([web2.listen(25), web2.listen(26)]);
  await n1.nucleon("apply", options);
  expect(await web1.tcp(web2.ip, 26)).toBe(web1.ip);
  expect(await web1.tcp(web2.ip, 25, { seconds: 1 })).toBeUndefined();
  await n1.nucleon("apply --set nomail.port=26", options);
  expect(await web1.tcp(web2.ip, 25)).toBe(web1.ip);
  expect(await n1.tryNucleon("apply --set nomail.port=x", options)).toMatchObject({ status: 2 });
  expect((await n1.nucleon("schema", options)).definitions.config.properties).toHaveProperty("nomail");
  expect(await n1.nucleon("apply")).toMatchObject({ changed: true, warnings: [] });
});

test("the binary gives a plugin all that the manual promises, and the example uses no more", async () => {
  const namesIn = (text: string) => [...text.matchAll(/`(\w+)[`(]/g)].map(([, name]) => name);
  const rowsUnder = (heading: string) => MANUAL.split(heading)[1].split("\n\n")[0].split("\n").slice(2);
  const promised = rowsUnder("| For | Values | Types |").map((row) => row.split("|"));
  const [values, types] = [2, 3].map((column) => promised.flatMap((cells) => namesIn(cells[column])));
  const members = rowsUnder("| Of `node` | Gives |").flatMap((row) => namesIn(row.split("|")[1]));
  const probe = `import * as core from "nucleon";
    export const commands = { probe: class Probe extends core.NodeCommand {
      async run() {
        await this.input(Probe);
        const members = await this.stored((node) => ${JSON.stringify(members)}.filter((name) => name in node));
        this.show({ values: ${JSON.stringify(values)}.filter((name) => name in core), members });
      }
    } };`;
  expect([values.length, members.length].every((length) => length > 10)).toBe(true);
  expect(await n1.nucleon("probe", loading(plugin(probe)))).toEqual({ values, members });

  const example = readFileSync(join(ROOT, "examples/plugins/blocklist/index.ts"), "utf8");
  const used = /\{([^}]*)\} from "nucleon"/.exec(example)[1].match(/\w+/g);
  expect(used.filter((name) => !["type", ...values, ...types].includes(name))).toEqual([]);

  const source = lab.file("types.ts", `export type { ${types.join(", ")} } from "nucleon";`);
  const settings = {
    extends: join(ROOT, "tsconfig.json"),
    include: [source],
    compilerOptions: { typeRoots: [join(ROOT, "node_modules/@types")] },
  };
  const tsc = [
    process.execPath,
    join(ROOT, "node_modules/.bin/tsc"),
    "-p",
    lab.file("tsconfig.json", JSON.stringify(settings)),
  ];
  expect(await n1.try(tsc)).toMatchObject({ status: 0, stdout: "" });
});

test("a plugin that someone else could change is refused, before any of it runs", async () => {
  const linkTo = (folder: string) => {
    const target = lab.file(`shared-${count}/helper.ts`, "");
    chmodSync(dirname(target), 0o777);
    symlinkSync(target, join(folder, "helper.ts"));
  };
  const cases = {
    "the folder of plugins": (folder) => chmodSync(dirname(folder), 0o777),
    "a sticky folder of plugins": (folder) => chmodSync(dirname(folder), 0o1777),
    "its own folder, for the group": (folder) => chmodSync(folder, 0o775),
    "one file": (folder) => chmodSync(join(folder, "index.ts"), 0o646),
    "another owner": (folder) => chownSync(join(folder, "index.ts"), 65534, 0),
    "the end of a link": linkTo,
  };
  for (const [name, loosen] of Object.entries(cases)) {
    const folder = plugin(HELLO);
    expect(await n1.try("nucleon hello", loading(folder))).toEqual({ status: 0, stdout: "hello", stderr: "loaded" });
    loosen(folder);
    const { status, stdout, stderr } = await n1.try("nucleon hello --json", loading(folder));
    expect([status, stderr], name).toEqual([1, ""]);
    expect(JSON.parse(stdout).error, name).toMatchObject({
      code: "bad-plugin",
      message: expect.stringContaining("no plugin is loaded from there"),
    });
  }

  const folder = plugin(HELLO);
  const named = { env: { NUCLEON_PLUGINS: folder } };
  chmodSync(dirname(folder), 0o777);
  expect(await n1.tryNucleon("hello", named)).toMatchObject({ status: 1, error: { code: "bad-plugin" } });
  chmodSync(dirname(folder), 0o1777);
  expect(await n1.nucleon("hello", named)).toEqual({ hello: true });
});

test("a broken plugin stops every command, and says why", async () => {
  const cases = [
    [plugin("export const commands = {"), "cannot be loaded"],
    [plugin('throw new Error("no luck")'), "no luck"],
    [plugin("export {}"), "neither commands nor features"],
    [plugin('export const features = [{ name: "x" }]'), "render function"],
    [plugin("export const features = [{ render: () => [] }]"), "a name"],
    [plugin(HELLO, "{"), "package.json"],
    [plugin(HELLO, { name: 5 }), "package.json"],
    [plugin(HELLO, { engines: { nucleon: ">=99" } }), "it is for nucleon >=99"],
    [plugin(HELLO, { main: "../other.ts" }), "outside its folder"],
    [plugin(HELLO.replace("hello:", "status:")), "the command status is already taken"],
    [plugin('export const features = [{ name: "qos", render: () => [] }]'), "the feature qos is already taken"],
    [plugin(codeBlock("ts", 1).replace('"quarantines"', '"ports"')), "key ports is already taken"],
    [plugin(codeBlock("ts", 1).replace('to: "ports"', 'to: "prots"')), 'unknown collection "prots"'],
    [plugin(codeBlock("ts", 1).replace('to: "ports"', 'to: "quarantines"')), "circle: quarantines > quarantines"],
    [plugin('export const kinds = [{ collection: "x" }]'), "`kinds` must be"],
    [join(lab.dir, "nowhere/one"), "does not exist"],
  ];
  for (const [folder, complaint] of cases)
    expect.soft(await n1.tryNucleon("net list", loading(folder)), complaint).toMatchObject({
      status: 1,
      error: { code: "bad-plugin", message: expect.stringContaining(complaint) },
    });
});

test("a kind cannot take the name of an Ansible module or fact", async () => {
  for (const [own, taken] of [
    ["quarantine", "route"],
    ["quarantines", "bridges"],
  ]) {
    const folder = plugin(codeBlock("ts", 1).replace(`"${own}"`, `"${taken}"`));
    const install = ["ansible", "install", join(lab.dir, "collections"), "--library", join(lab.dir, "library")];
    expect((await n1.tryNucleon(install, loading(folder))).error).toMatchObject({
      code: "bad-plugin",
      message: `the name ${taken} is already taken in Ansible`,
    });
  }
});

test("a feature that yields what the core does not know is an error, and nothing is touched", async () => {
  const folder = plugin('export const features = [{ name: "typo", render: () => [{ kind: "flow" }] }]');
  expect(await n1.tryNucleon("apply", loading(folder))).toMatchObject({
    status: 1,
    error: { code: "bad-plugin", message: expect.stringMatching(/typo.*"flow"/), hint: 'Did you mean "flows"?' },
  });
});
