import { Install } from "./commands/install.ts";
import { RunModule } from "./commands/module.ts";

export const commands = { "ansible:install": Install, "ansible:module": RunModule };
