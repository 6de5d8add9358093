import { failoverTests } from "./failover.ts";

failoverTests("vpc");
