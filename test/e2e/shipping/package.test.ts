import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { execa } from "execa";
import { PACKAGE_OF } from "nucleon/internal";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import pjson from "../../../package.json" with { type: "json" };
import { Lab, type Machine, ROOT } from "../support/lab.ts";
import { keepSystemFilesPrivate } from "../support/private-files.ts";
import { LONG } from "../support/seed.ts";

const RELEASE = join(ROOT, "dist/release");
const debOf = (architecture: string) => `nucleon_${pjson.version.replace("-", "~")}_${architecture}.deb`;
const ELF_MACHINES = { x64: 62, arm64: 183 };
/** Nothing of the checkout, and not the lab's own nucleon. */
const SYSTEM = { env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" } };

let lab: Lab;
let box: Machine;

/** The demo's lab runs inside this one, and so ends with it. */
async function expectDemo(demo: string) {
  const script = `mount -t tmpfs tmpfs /var/lib/nucleon-lab; cd /; exec "$0"`;
  const output = await box.run(["unshare", "--mount", "sh", "-ec", script, demo], SYSTEM);
  expect(output.match(/^\d+ packets transmitted, [1-9]\d* received/gm)).toHaveLength(4);
  expect(output).toMatch(/Nothing to change.*No drift/s);
}

beforeAll(async () => {
  lab = await Lab.up(undefined, { hosts: ["box"] });
  box = lab.on("box");
  await keepSystemFilesPrivate(box);
});
afterAll(() => lab?.down());

test("npm run package makes both binaries under 100 MB, their .debs and checksums", async () => {
  await execa("npm", ["run", "package"], { cwd: ROOT });
  const names = ["nucleon-linux-arm64", "nucleon-linux-x64", debOf("amd64"), debOf("arm64")];
  expect(readdirSync(RELEASE).sort()).toEqual(["SHA256SUMS", ...names]);
  const { stdout } = await execa("sha256sum", ["--check", "--strict", "SHA256SUMS"], {
    cwd: RELEASE,
    env: { LC_ALL: "C" },
  });
  expect(stdout.split("\n")).toEqual(names.map((name) => `${name}: OK`));
  for (const [architecture, machine] of Object.entries(ELF_MACHINES)) {
    const path = join(RELEASE, `nucleon-linux-${architecture}`);
    expect(statSync(path).size).toBeLessThan(100e6);
    expect(readFileSync(path).readUInt16LE(18)).toBe(machine);
  }
}, 600_000);

test("the .deb asks for every program, installs with its units off, runs the demo, and leaves nothing", async () => {
  const deb = join(RELEASE, debOf(await box.run("dpkg --print-architecture")));
  const asked = (await box.run(["dpkg-deb", "--field", deb, "Depends", "Recommends"])).split(/[\s,]+/);
  // util-linux is on every Debian.
  expect(Object.values(PACKAGE_OF).filter((name) => name !== "util-linux" && !asked.includes(name))).toEqual([]);

  await box.run(["dpkg", "--install", deb], SYSTEM);
  expect(await box.run("nucleon --version", SYSTEM)).toBe(`nucleon/${pjson.version} linux-${process.arch}`);
  for (const unit of ["nucleon", "nucleon-rpc", "nucleon-server"]) {
    expect((await box.try(`systemctl is-enabled ${unit}`)).stdout).toBe("disabled");
    const { status, stderr } = await box.try(`systemd-analyze verify /lib/systemd/system/${unit}.service`);
    expect([status, stderr.includes(unit)], stderr).toEqual([0, false]);
    const [, command] = /^ExecStart=(.*) \$/m.exec(await box.run(`cat /lib/systemd/system/${unit}.service`));
    expect(await box.run(`${command} --help`)).toContain("USAGE");
  }
  await expectDemo("/usr/share/nucleon/bin/demo");

  await box.run("dpkg --purge nucleon", SYSTEM);
  expect(await box.run("find /run/layers/usr/upper /run/layers/etc/upper -path *nucleon*")).toBe("");
}, 600_000);

// npm would unpack them into a folder that it is replacing, with a warning for each file.
test("the package has no dependencies to install, since the binary holds them all", () => {
  expect(Object.keys(pjson).filter((key) => /dependencies$/i.test(key))).toEqual(["devDependencies"]);
});

/** A repository of the working tree, so that nothing is built in the checkout that other tests use. */
async function repositoryIn(name: string): Promise<string> {
  const cwd = join(lab.dir, name);
  cpSync(ROOT, cwd, { recursive: true, filter: (path) => !["node_modules", "dist", ".git"].includes(basename(path)) });
  const identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "All"]]) await execa("git", args, { cwd });
  return cwd;
}

const SOURCES = {
  "npm pack": async (repository: string) => {
    await execa("npm", ["pack"], { cwd: repository });
    return join(repository, `nucleon-${pjson.version}.tgz`);
  },
  "a git URL": async (repository: string) => `git+file://${repository}`,
};

// Each of these installs the toolchain anew.
for (const [name, sourceOf] of LONG ? Object.entries(SOURCES) : [])
  test.each(["--global", "--no-global"])(
    `installed from ${name} with %s, it runs the demo`,
    async (scope) => {
      const label = `${name}${scope}`.replaceAll(" ", "-");
      const source = await sourceOf(await repositoryIn(`source-${label}`));
      const prefix = join("/var/tmp", `${lab.name}-${label}`);
      mkdirSync(prefix);
      onTestFinished(() => rmSync(prefix, { recursive: true }));
      const { stderr } = await execa("npm", ["install", scope, "--prefix", prefix, source], { cwd: prefix });
      expect(stderr).not.toContain("TAR_ENTRY_ERROR");
      await expectDemo(join(prefix, scope === "--global" ? "bin" : "node_modules/.bin", "nucleon-demo"));
    },
    900_000,
  );
