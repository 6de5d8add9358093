import { type Command, type Config, type Interfaces, Plugin } from "@oclif/core";
import type { Feature } from "../engine/feature.ts";
import type { ResourceKind } from "../model/kind.ts";
import { registerKinds } from "../model/registry.ts";

/** What a plugin's `index.ts` exports. */
export interface PluginModule {
  /** By id, with colons between words: `l3:router:add`. */
  commands?: Record<string, Command.Class>;
  features?: readonly Feature[];
  kinds?: readonly ResourceKind[];
}

export interface PluginSource {
  /** Its `package.json`, whose `oclif.topics` describe its groups of commands. */
  pjson: { name: string; version: string; oclif?: object };
  module: PluginModule;
}

/** An oclif plugin whose module is already loaded, as it is inside the binary. */
export class LoadedPlugin extends Plugin {
  readonly features: readonly Feature[];

  constructor({ pjson, module }: PluginSource, isRoot = false) {
    const oclif = { ...pjson.oclif, commands: { strategy: "explicit", target: "./index", identifier: "commands" } };
    super({
      root: `/$bunfs/root/${pjson.name}`,
      type: "link",
      isRoot,
      ignoreManifest: true,
      pjson: { ...pjson, oclif } as Interfaces.PJSON,
    });
    this.features = module.features ?? [];
    registerKinds(module.kinds ?? []);
    // With its cache filled, oclif has no file to look for.
    Object.assign(this, { commandCache: module.commands ?? {} });
  }
}

/** In the order of the plugins, which is the order in which they render. */
export const featuresOf = (config: Config): Feature[] =>
  config.getPluginsList().flatMap((plugin) => (plugin instanceof LoadedPlugin ? plugin.features : []));
