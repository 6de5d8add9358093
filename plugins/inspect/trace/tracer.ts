// What `loadTracer` gives.
export { arrivalText } from "./arrival.ts";
export { stepRows, summaryOf, verdictRow } from "./describe.ts";
export { surveyMigrations } from "./owners.ts";
export { packetAsJson } from "./packet.ts";
export { locate, traceOn } from "./service.ts";
