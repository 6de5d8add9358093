// npm run package [-- x64|arm64…] writes the binaries, a .deb for each, and their checksums to dist/release.
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import pjson from "../package.json" with { type: "json" };
import { COMPLETION_SCRIPTS } from "../plugins/tooling/index.ts";
import { compile } from "./build.ts";

const ARCHITECTURES = {
  x64: { debian: "amd64", runtime: "@oven/bun-linux-x64" },
  arm64: { debian: "arm64", runtime: "@oven/bun-linux-aarch64" },
} as const;
type Architecture = keyof typeof ARCHITECTURES;

const MOST_BYTES = 100_000_000;
const root = join(import.meta.dir, "..");
const release = join(root, "dist/release");

/** Bun for another architecture comes from the npm registry, as the very file that package-lock.json names. */
async function fetchRuntime(name: string, scratch: string): Promise<string> {
  const { packages } = JSON.parse(readFileSync(join(root, "package-lock.json"), "utf8"));
  const { version, integrity } = packages[`node_modules/${name}`];
  const { stdout: file } = await execa("npm", ["pack", "--silent", "--prefer-offline", `${name}@${version}`], {
    cwd: scratch,
  });
  if (`sha512-${Bun.CryptoHasher.hash("sha512", readFileSync(join(scratch, file)), "base64")}` !== integrity)
    throw new Error(`${name}@${version} does not have the checksum that package-lock.json gives`);
  await execa("tar", ["--extract", "--file", file, "package/bin/bun"], { cwd: scratch });
  return join(scratch, "package/bin/bun");
}

async function buildBinary(architecture: Architecture, scratch: string): Promise<string> {
  const binary = join(release, `nucleon-linux-${architecture}`);
  if (architecture === process.arch && process.platform === "linux") await compile(binary);
  else {
    const executablePath = await fetchRuntime(ARCHITECTURES[architecture].runtime, scratch);
    await compile(binary, { target: `bun-linux-${architecture}`, executablePath });
  }
  const { size } = statSync(binary);
  if (size >= MOST_BYTES) throw new Error(`${binary} has ${size} bytes, and must stay under ${MOST_BYTES}`);
  return binary;
}

const filesUnder = (folder: string): string[] =>
  readdirSync(join(root, folder), { recursive: true, encoding: "utf8" }).filter((name) =>
    statSync(join(root, folder, name)).isFile(),
  );

async function buildDeb(architecture: Architecture, binary: string, scratch: string): Promise<void> {
  const { debian } = ARCHITECTURES[architecture];
  const tree = join(scratch, "deb");
  let bytes = 0;
  const put = (path: string, content: string | Buffer, mode = 0o644): void => {
    mkdirSync(dirname(join(tree, path)), { recursive: true });
    writeFileSync(join(tree, path), content);
    chmodSync(join(tree, path), mode);
    bytes += content.length;
  };
  const copy = (from: string, path: string, mode?: number): void => put(path, readFileSync(join(root, from)), mode);

  put("usr/bin/nucleon", readFileSync(binary), 0o755);
  for (const name of filesUnder("packaging").filter((file) => file.endsWith(".service")))
    copy(`packaging/${name}`, `lib/systemd/system/${name}`);
  for (const name of filesUnder("docs")) copy(`docs/${name}`, `usr/share/doc/nucleon/${name}`);
  copy("CHANGELOG.md", "usr/share/doc/nucleon/CHANGELOG.md");
  for (const name of filesUnder("examples")) copy(`examples/${name}`, `usr/share/nucleon/examples/${name}`);
  for (const name of ["demo", "setup"]) copy(`bin/${name}`, `usr/share/nucleon/bin/${name}`, 0o755);
  put("usr/share/bash-completion/completions/nucleon", `${COMPLETION_SCRIPTS.bash}\n`);
  put("usr/share/zsh/vendor-completions/_nucleon", `${COMPLETION_SCRIPTS.zsh}\n`);
  put("usr/share/fish/vendor_completions.d/nucleon.fish", `${COMPLETION_SCRIPTS.fish}\n`);
  copy("packaging/debian/default", "etc/default/nucleon");
  mkdirSync(join(tree, "etc/nucleon/plugins"), { recursive: true });

  put("DEBIAN/conffiles", "/etc/default/nucleon\n");
  for (const name of ["postinst", "prerm", "postrm"]) copy(`packaging/debian/${name}`, `DEBIAN/${name}`, 0o755);
  const control = readFileSync(join(root, "packaging/debian/control"), "utf8");
  // To dpkg, a tilde marks what comes before a release.
  const version = pjson.version.replace("-", "~");
  put("DEBIAN/control", `${control}Version: ${version}\nArchitecture: ${debian}\nInstalled-Size: ${bytes >> 10}\n`);
  const deb = join(release, `nucleon_${version}_${debian}.deb`);
  await execa("dpkg-deb", ["--root-owner-group", "-Zgzip", "-z6", "--build", tree, deb]);
}

const asked = process.argv.slice(2);
if (!asked.every((name) => Object.hasOwn(ARCHITECTURES, name))) {
  console.error(`The architectures are: ${Object.keys(ARCHITECTURES).join(", ")}.`);
  process.exit(2);
}
process.umask(0o022);
rmSync(release, { recursive: true, force: true });
for (const architecture of (asked.length > 0 ? asked : Object.keys(ARCHITECTURES)) as Architecture[]) {
  const scratch = mkdtempSync(join(tmpdir(), "nucleon-package-"));
  try {
    await buildDeb(architecture, await buildBinary(architecture, scratch), scratch);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
const names = readdirSync(release).sort();
const sums = names.map(
  (name) => `${Bun.CryptoHasher.hash("sha256", readFileSync(join(release, name)), "hex")}  ${name}\n`,
);
writeFileSync(join(release, "SHA256SUMS"), sums.join(""));
for (const name of names)
  console.log(`dist/release/${name}  ${(statSync(join(release, name)).size / 1e6).toFixed(1)} MB`);
