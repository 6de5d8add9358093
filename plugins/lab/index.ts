import { Cut, Mend } from "./commands/cables.ts";
import { Exec } from "./commands/exec.ts";
import { Lease, Plug, Unplug } from "./commands/guests.ts";
import { Down, List, Status } from "./commands/manage.ts";
import { Migrate } from "./commands/migrate.ts";
import { Off, On, Restart } from "./commands/power.ts";
import { Up } from "./commands/up.ts";

export { openLab } from "./lab-command.ts";

export const commands = {
  "lab:up": Up,
  "lab:exec": Exec,
  "lab:down": Down,
  "lab:list": List,
  "lab:status": Status,
  "lab:lease": Lease,
  "lab:plug": Plug,
  "lab:unplug": Unplug,
  "lab:migrate": Migrate,
  "lab:restart": Restart,
  "lab:off": Off,
  "lab:on": On,
  "lab:cut": Cut,
  "lab:mend": Mend,
};
