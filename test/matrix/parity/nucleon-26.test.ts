import { runTable } from "./table.ts";

runTable(26, "nucleon");
