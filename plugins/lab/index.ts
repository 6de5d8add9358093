import { Exec } from "./commands/exec.ts";
import { Lease, Plug, Unplug } from "./commands/guests.ts";
import { Down, List, Restart, Status } from "./commands/manage.ts";
import { Up } from "./commands/up.ts";

export const commands = {
  "lab:up": Up,
  "lab:exec": Exec,
  "lab:down": Down,
  "lab:list": List,
  "lab:status": Status,
  "lab:lease": Lease,
  "lab:plug": Plug,
  "lab:unplug": Unplug,
  "lab:restart": Restart,
};
