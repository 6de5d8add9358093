import { join } from "node:path";
import type { BunPlugin } from "bun";

const root = join(import.meta.dir, "..");

/** oclif would search the working directory with it, and this program runs as root. */
const withoutGlobbing: BunPlugin = {
  name: "without-globbing",
  setup(build) {
    build.onResolve({ filter: /^tinyglobby$/ }, ({ path }) => ({ path, namespace: "nothing" }));
    build.onLoad({ filter: /.*/, namespace: "nothing" }, () => ({
      contents: "export const glob = async () => [];",
      loader: "js",
    }));
  },
};

/** The runtime loses its command-line tools, and these. The tests run the trimmed binary, as it is shipped. */
const trim = {
  remove: ["archive", "bundler", "html-rewriter", "image", "markdown", "redis", "s3", "shell", "test", "webview"],
};

export async function compile(outfile: string, target: Partial<Bun.CompileBuildOptions> = {}): Promise<void> {
  await Bun.build({
    entrypoints: [join(root, "bin/nucleon.ts")],
    root,
    format: "esm",
    splitting: true,
    minify: { whitespace: true, syntax: true },
    bytecode: true,
    define: { __dirname: '"/$bunfs/root"' },
    plugins: [withoutGlobbing],
    // Otherwise the binary would run whatever the working directory's bunfig.toml and .env say.
    compile: { outfile, autoloadDotenv: false, autoloadBunfig: false, ...{ trim }, ...target },
  });
}

if (import.meta.main) await compile(join(root, "dist/nucleon"));
