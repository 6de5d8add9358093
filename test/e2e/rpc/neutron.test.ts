// `rpc listen` against Debian's neutron-server. The server takes long to start, so the parts share one, in this order.
import { afterAll, afterEach, beforeAll, describe } from "vitest";
import { Lab } from "../support/lab.ts";
import { Neutron } from "../support/neutron.ts";
import { limitTests, ovsTests, serviceTests } from "./changes.ts";
import { faultTests } from "./faults.ts";
import { centralForwardingTests } from "./forwarding.ts";
import { policyBridgeTests } from "./policy-bridge.ts";
import { Site } from "./site.ts";
import { centralTests, distributedTests } from "./succession.ts";
import { pushTests, unsupportedTests } from "./unsupported.ts";

let lab: Lab;
let site: Site;

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1", "n2"], hosts: ["ctl"] });
  site = new Site(
    lab,
    await Neutron.start(lab, "ctl", { DEFAULT: { service_plugins: "router,metering,qos,port_forwarding" } }),
  );
}, 600_000);
afterAll(() => lab?.down());

afterEach(({ task }) => {
  if (task.result?.state === "fail") site.printLogs();
});

describe("central routers", () => centralTests(() => site));
describe("the OVS agent", () => ovsTests(() => site));
describe("DHCP, L3, metering and metadata", () => serviceTests(() => site));
describe("port forwarding", () => centralForwardingTests(() => site));
describe("pushes", () => pushTests(() => site));
describe("the policy bridge", () => policyBridgeTests(() => site));
describe("what is not supported", () => unsupportedTests(() => site));
describe("limits", () => limitTests(() => site));
describe("faults", () => faultTests(() => site));
describe("distributed routers", () => distributedTests(() => site));
