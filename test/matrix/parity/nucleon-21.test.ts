import { runTable } from "./table.ts";

runTable(21, "nucleon");
