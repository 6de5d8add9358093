import { Complete, Completion } from "./commands/completion.ts";
import { Schema } from "./commands/schema.ts";

export { COMPLETION_SCRIPTS } from "./completion-scripts.ts";

export const commands = { completion: Completion, complete: Complete, schema: Schema };
