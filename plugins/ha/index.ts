import type { Feature } from "nucleon/internal";
import { haOptions } from "./options.ts";

export { isDrained } from "./drained.ts";
export { type HaState, notifiedStateOf } from "./files.ts";

export const features: Feature[] = [{ name: "ha", agent: "l3", options: Object.values(haOptions), render: () => [] }];
