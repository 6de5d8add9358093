// The policies of floating IPs and gateways, as the L3 agent gets them.
import { expect, test } from "vitest";
import { agentsOf, FIP, FLOATING, routed, versioned } from "./server.ts";

const limit = (max_kbps: number) => versioned("QosBandwidthLimitRule", { direction: "ingress", max_kbps });

/** Neutron also writes the gateway's policy into its port. */
function limited() {
  const table = routed({
    external_gateway_info: { qos_policy_id: "gate" },
    _floatingips: [{ ...FIP, port_id: "near", qos_policy_id: "float" }],
  });
  Object.assign(table.sync_routers[0].gw_port, { qos_policy_id: "gate" });
  const rates = { gate: 100, float: 200 };
  const QosPolicy = ({ filter_kwargs: { id } }) =>
    id.filter((one) => one in rates).map((one) => versioned("QosPolicy", { id: one, rules: [limit(rates[one])] }));
  return { table: { ...table, QosPolicy }, rates };
}

const ratesIn = ({ desired }) => desired.all("meter").map(({ kbps }) => kbps);
const withExtensions = (names: string) => ({ options: { "agent.extensions": names } });

test("each address gets one meter, which follows its policy", async () => {
  const { table, rates } = limited();
  const { first, send, pass } = await agentsOf(table, withExtensions("qos,fip_qos,gateway_ip_qos"));
  expect(ratesIn(first)).toEqual([100, 200]);
  expect(first.warnings).toEqual([]);
  rates.float = 300;
  await send("neutron-vo-QosPolicy-1.10", "push", { resource_list: [versioned("QosPolicy", { id: "float" })] });
  expect(ratesIn(await pass())).toEqual([100, 300]);
});

test("a policy whose extension is off is named", async () => {
  const { first } = await agentsOf(limited().table, withExtensions("fip_qos"));
  expect(ratesIn(first)).toEqual([200]);
  expect(first.warnings).toEqual([expect.stringContaining("agent.extensions lacks gateway_ip_qos")]);
});

test("beside Neutron's OVS agent, the router's namespace polices the addresses", async () => {
  const { first } = await agentsOf(limited().table, { ...withExtensions("fip_qos"), agents: ["l3"] });
  expect(ratesIn(first)).toEqual([]);
  expect(first.desired.all("chain").flatMap(({ rules }) => rules)).toContainEqual(
    expect.stringContaining(`-d ${FLOATING}/32 -i qg-gw -m hashlimit --hashlimit-above 25000b/s`),
  );
});
