import pjson from "../package.json" with { type: "json" };

const typed = process.argv.slice(2);
// Ansible runs a binary module with one word: the path of the file "args" in its temporary folder.
const argv = typed.length === 1 && typed[0]?.endsWith("/args") ? ["ansible", "module", "nucleon", ...typed] : typed;

// Scripts ask for the version often, and it needs none of the rest.
if (argv.length === 1 && argv[0] === "--version") {
  console.log(`${pjson.name}/${pjson.version} ${process.platform}-${process.arch}`);
} else {
  const [{ main }, { builtInPlugins }] = await Promise.all([import("../src/cli/main.ts"), import("./plugins.ts")]);
  await main(argv, pjson, builtInPlugins);
}
