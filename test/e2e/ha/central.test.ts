import { failoverTests } from "./failover.ts";

failoverTests("central");
