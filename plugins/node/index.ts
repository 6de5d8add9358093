import { Apply } from "./commands/apply.ts";
import { hostCommands } from "./commands/host.ts";
import { Options } from "./commands/options.ts";
import { Status } from "./commands/status.ts";
import { Teardown } from "./commands/teardown.ts";

export const commands = { apply: Apply, status: Status, teardown: Teardown, options: Options, ...hostCommands };
