import { Apply } from "./commands/apply.ts";
import { Remove } from "./commands/remove.ts";
import { Show } from "./commands/show.ts";
import { ruleSets } from "./rule-sets.ts";

export { ruleFileSchema } from "./rule-file.ts";
export { RULE_SETS } from "./rule-sets.ts";

export const commands = { "iptables:apply": Apply, "iptables:show": Show, "iptables:remove": Remove };
export const features = [ruleSets];
