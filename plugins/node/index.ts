import { Apply } from "./commands/apply.ts";
import { Confirm } from "./commands/confirm.ts";
import { hostCommands } from "./commands/host.ts";
import { Options } from "./commands/options.ts";
import { Pin } from "./commands/pin.ts";
import { Rollback } from "./commands/rollback.ts";
import { Status } from "./commands/status.ts";
import { Teardown } from "./commands/teardown.ts";

export const commands = {
  apply: Apply,
  status: Status,
  teardown: Teardown,
  confirm: Confirm,
  rollback: Rollback,
  pin: Pin,
  options: Options,
  ...hostCommands,
};
