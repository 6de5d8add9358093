import { expect, test } from "vitest";
import { reportCalls } from "../../../../plugins/server/agents/reports.ts";
import { SYSTEM } from "../../../../plugins/server/api/context.ts";
import { AgentType } from "../../../../plugins/server/resources/liveness.ts";
import { InMemory } from "./in-memory.ts";

test("a resource is in ERROR for as long as some node reports a fault for it", async () => {
  const server = await InMemory.start();
  const report = (host: string, ...keys: string[]) => {
    const faults = Object.fromEntries(keys.map((key) => [key, "the host refuses it"]));
    const agent_state = { agent_type: AgentType.OVS, binary: "b", topic: "t", host, configurations: { faults } };
    const { args, answer } = reportCalls.report_state;
    return server.service.write(SYSTEM, (context) => answer(context, args.parse({ agent_state: { agent_state } })));
  };
  const { network_id, subnet_id } = await server.network("10.0.0.0/24");
  const router = await server.create("routers", {});
  const port = await server.create("ports", { network_id, "binding:host_id": "n1" });
  const statuses = async () => [
    (await server.show("networks", network_id)).status,
    (await server.show("routers", router.id)).status,
    (await server.update("ports", port.id, { name: crypto.randomUUID() })).status,
  ];

  await report("n1", `subnets/${subnet_id}`, `routers/${router.id}`, `ports/${port.id}`);
  await report("n2", `networks/${network_id}`);
  expect(await statuses()).toEqual(["ERROR", "ERROR", "ERROR"]);
  await report("n1");
  expect(await statuses()).toEqual(["ERROR", "ACTIVE", "DOWN"]);
  const [agent] = await server.list("agents?host=n2");
  await server.api("DELETE", `agents/${agent.id}`);
  expect(await statuses()).toEqual(["ACTIVE", "ACTIVE", "DOWN"]);
});
