// The binary registers its plugins' kinds as it loads them. Tests that call the core directly get the same here.
import { registerKinds } from "nucleon/internal";
import { builtInPlugins } from "../../../bin/plugins.ts";

registerKinds((await builtInPlugins("apply")).flatMap(({ module }) => module.kinds ?? []));
