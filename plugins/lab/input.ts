import {
  type Cloud,
  type CloudFile,
  type Config,
  cloudFileOf,
  emptyCloud,
  emptyModel,
  type Feature,
  ModelEdit,
  opt,
  optionsOf,
  type Problems,
  quote,
  readCloudFiles,
} from "nucleon/internal";

/** What the lab needs to know of a cloud file: its resources, and each node's options. */
export interface LabInput {
  cloud: Cloud;
  nodes: { name: string; config: Config }[];
}

/** A lab host has its own copy of these folders, and shares all others with the machine. */
const PRIVATE_PATH = /^(unix:)?\/(var\/lib\/(neutron|nucleon)|(var\/)?run)(\/(?!.*\.\.)|$)/;

function refuseSharedPaths(config: Config, problems: Problems): void {
  for (const option of [opt.statePath, opt.ovsdbConnection]) {
    const path = config.get(option);
    if (path === undefined || /^tcp:/i.test(path) || PRIVATE_PATH.test(path)) continue;
    problems.add(
      config.where(option),
      `${quote(path)} would lead out of the lab, to this machine's own files`,
      "Leave the option out while rehearsing.",
    );
  }
}

/** Reads cloud files as each of their nodes would. `otherNodes` are those that the files need not name. */
export function readLabInput(
  paths: readonly string[],
  otherNodes: readonly string[],
  features: readonly Feature[],
  problems: Problems,
): LabInput {
  const file: CloudFile = paths.length > 0 ? readCloudFiles(paths, problems) : cloudFileOf([], problems);
  const options = optionsOf(features);
  const names = [...file.drafts.hosts.map(({ draft }) => draft.name), ...otherNodes];
  const nodes = (names.length > 0 ? names : ["n1"]).map((name) => {
    const flags = [{ key: opt.host.key, value: name, where: () => "--node" }];
    const edit = new ModelEdit(emptyModel(), { file, config: { flags } }, options, problems);
    refuseSharedPaths(edit.config, problems);
    return { name, config: edit.config, edit };
  });
  const cloud = nodes[0]?.edit.propose().model.cloud ?? emptyCloud();
  problems.throwIfAny();
  return { cloud, nodes };
}
