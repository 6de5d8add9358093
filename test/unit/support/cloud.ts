import {
  type ConfigInput,
  cloudFileOf,
  Engine,
  emptyModel,
  noFacts,
  Problems,
  parseDocuments,
  render,
  Store,
} from "nucleon/internal";
import { stringify } from "yaml";
import { builtInPlugins } from "../../../bin/plugins.ts";
import { guardGuests } from "../../../src/model/guards/index.ts";
import { deepFreeze } from "./freezing-store.ts";

export const engine = new Engine(
  new Store("/nonexistent"),
  (await builtInPlugins("apply")).flatMap(({ module }) => module.features ?? []),
);

/** What a node makes of a cloud file, with no host at hand. */
export function describeNode(
  cloud: string | object,
  {
    stored = emptyModel(),
    host = "n1",
    yes = false,
    config = {} as ConfigInput,
    facts = noFacts(),
    inUse = undefined,
  } = {},
) {
  const problems = new Problems();
  const documents = parseDocuments(typeof cloud === "string" ? cloud : stringify(cloud), "cloud.yaml", problems) ?? [];
  const flags = [{ key: "host", value: host, where: () => "--host" }, ...(config.flags ?? [])];
  const request = { config: { ...config, flags }, file: cloudFileOf(documents, problems), yes, inUse };
  const proposal = engine.propose(deepFreeze(stored), request, problems);
  const node = engine.nodeOf(proposal, facts, problems);
  for (const feature of engine.features) feature.check?.(node);
  if (problems.errors.length === 0) guardGuests(stored, node, request);
  const desired = render(problems.errors.length > 0 ? [] : engine.features, node);
  const model = { ...proposal.model, allocations: node.allocator.result };
  return {
    node,
    model,
    desired,
    warnings: problems.warnings,
    hints: problems.errors.map(({ hint }) => hint),
    errors: problems.errors.map(({ where, message }) => `${where}: ${message}`),
  };
}

/** The model after a single command on n1. */
export function afterCommand(stored, edit) {
  const problems = new Problems();
  const flags = [{ key: "host", value: "n1", where: () => "--host" }];
  const { model } = engine.propose(stored, { config: { flags }, edit }, problems);
  problems.throwIfAny();
  return model;
}
