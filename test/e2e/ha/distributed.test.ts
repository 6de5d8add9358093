import { failoverTests } from "./failover.ts";

failoverTests("distributed");
