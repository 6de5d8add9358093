// What the OVS agent makes of Neutron's resource pushes, and how it asks for the ports of large networks.
import { expect, test, vi } from "vitest";
import { agentsOf, answers, boundPort, portBody, SUBNET, versioned } from "./server.ts";

type Agents = Awaited<ReturnType<typeof agentsOf>>;

const push = ({ send }: Agents, topic: string, resource: object, event_type = "updated") =>
  send(`neutron-vo-${topic}`, "push", { resource_list: [resource], event_type });
const onlySwitch = () => ({ ...answers(), get_active_networks_info: [], sync_routers: [] });
const members = (table, ...ips: string[]) => {
  table.security_group_info_for_devices.sg_member_ips.group.IPv4 = ips.map((ip) => [ip, null]);
};

test.each(["1.4", "1.7", "1.8", "1.9", "1.10"])(
  "a port's new SLAAC address arrives by a push of version %s",
  async (version) => {
    const agents = await agentsOf(onlySwitch());
    const fixed_ips = [...portBody("near", 10).fixed_ips, { subnet_id: "v6", ip_address: "fd00::10" }];
    const port = boundPort("near", 10, "n1", { fixed_ips, revision_number: 6 });
    const v6 = versioned("Subnet", { ...SUBNET, id: "v6", cidr: "fd00::/64", gateway_ip: null });
    Object.assign(agents.table, { Port: [port], Subnet: [...answers().Subnet, v6] });
    await push(agents, `Port-${version}`, port);
    expect((await agents.pass()).node.get("ports", "near").fixed_ips).toEqual(fixed_ips);
  },
);

test("a port that is no longer a service's is filtered", async () => {
  const agents = await agentsOf({
    ...onlySwitch(),
    Port: [boundPort("near", 10, "n1", { device_owner: "network:x" })],
  });
  expect(agents.first.node.get("ports", "near").security_groups).toBeUndefined();
  agents.table.Port = [boundPort("near", 10, "n1", { revision_number: 6 })];
  await push(agents, "Port-1.10", agents.table.Port[0]);
  expect((await agents.pass()).node.get("ports", "near").security_groups).toEqual(["group"]);
});

test("pushes that tell only of a status cost no call", async () => {
  const agents = await agentsOf(onlySwitch());
  for (const port of answers().Port) await push(agents, "Port-1.7", port);
  await agents.pass();
  agents.calls.length = 0;
  await push(agents, "Port-1.7", boundPort("near", 10, "n1", { status: "BUILD", revision_number: 6 }));
  await push(agents, "Port-1.7", boundPort("far", 11, "n2", { status: "DOWN", revision_number: 6 }));
  await agents.pass();
  expect(agents.calls).toEqual([]);
});

test.each([
  ["joins", boundPort("new", 12, "n2", { revision_number: 1 }), "updated", ["10.0.0.11", "10.0.0.12"]],
  ["leaves", boundPort("far", 11, "n2", { security_group_ids: [], revision_number: 6 }), "updated", []],
  ["is deleted", versioned("Port", { id: "far" }), "deleted", []],
])("a member that %s is heard of with no other notification", async (_, port, event, ips) => {
  const agents = await agentsOf(onlySwitch());
  members(agents.table, ...ips);
  await push(agents, "Port-1.10", port, event);
  expect((await agents.pass()).cloud.security_groups[0].member_addresses).toEqual(ips.map((ip) => `${ip}/32`));
});

test("where the server tells of members itself, a stranger's deletion costs no call", async () => {
  const agents = await agentsOf(onlySwitch());
  await agents.send("q-agent-notifier-security_group-update", "security_groups_member_updated", {
    security_groups: ["x"],
  });
  agents.calls.length = 0;
  await push(agents, "Port-1.7", versioned("Port", { id: "stranger" }), "deleted");
  await agents.pass();
  expect(agents.calls).toEqual([]);
});

test.each([
  ["SecurityGroup-1.6", { id: "group" }, "updated"],
  ["SecurityGroupRule-1.3", { id: "rule", security_group_id: "group" }, "updated"],
  ["SecurityGroupRule-1.2", { id: "rule" }, "deleted"],
])("a push on %s of %o fetches the rules again", async (topic, fields, event) => {
  const agents = await agentsOf(onlySwitch());
  agents.table.security_group_info_for_devices = { security_groups: { group: [] }, sg_member_ips: {} };
  await push(agents, topic, versioned("Any", fields), event);
  expect((await agents.pass()).cloud.security_group_rules).toEqual([]);
});

test.each([
  ["Network-1.2", { id: "net" }, "updated"],
  ["Subnet-1.2", { id: "other", network_id: "net" }, "updated"],
  ["Subnet-1.1", { id: "sub" }, "deleted"],
])("a push on %s of %o fetches the network again", async (topic, fields, event) => {
  const agents = await agentsOf(onlySwitch());
  agents.table.Network[0]["versioned_object.data"].mtu = 1300;
  await push(agents, topic, versioned("Any", fields), event);
  expect((await agents.pass()).cloud.networks[0].mtu).toBe(1300);
});

test("a packet rate rule, which only a newer version of its policy has, is enforced", async () => {
  const rules = [versioned("QosPacketRateLimitRule", { max_kpps: 5 })];
  const QosPolicy = ({ version }) => [versioned("QosPolicy", { id: "policy", rules: version === "1.8" ? [] : rules })];
  const { first } = await agentsOf({ ...answers(), QosPolicy });
  expect(first.desired.all("meter")).toMatchObject([{ pps: 5000 }]);
});

test("a policy that breaks its kind's rules is left out and named, and its port is still wired", async () => {
  const rules = [1000, 2000].map((max_kbps) => versioned("QosBandwidthLimitRule", { max_kbps }));
  const { first } = await agentsOf({ ...answers(), QosPolicy: [versioned("QosPolicy", { id: "policy", rules })] });
  expect(first.warnings).toEqual([expect.stringMatching(/^qos_policy policy: it is left out: .*second egress limit/)]);
  expect(first.node.get("ports", "near")).toMatchObject({ "binding:host_id": "n1", qos_policy_id: null });
});

test("policies are neither pulled nor reported without their agent extension", async () => {
  const [QosPolicy, report_state] = [vi.fn(() => answers().QosPolicy), vi.fn(() => "alive")];
  const reported = async (extensions: string | undefined) => {
    report_state.mockClear();
    await agentsOf({ ...answers(), QosPolicy, report_state }, { options: { "agent.extensions": extensions } });
    return report_state.mock.calls[0][0].agent_state.agent_state;
  };
  expect((await reported(undefined)).configurations.extensions).toEqual([]);
  expect(QosPolicy).not.toHaveBeenCalled();
  expect(await reported("qos")).toMatchObject({
    configurations: { extensions: ["qos"] },
    resource_versions: { QosPolicy: "1.8" },
  });
  expect(QosPolicy).toHaveBeenCalled();
});

/** Answers `bulk_pull` by its filters. */
const among =
  (ports: ReturnType<typeof boundPort>[]) =>
  ({ filter_kwargs }) =>
    ports.filter((port) =>
      Object.entries<string[]>(filter_kwargs).every(([key, values]) =>
        values.includes(port["versioned_object.data"][key]),
      ),
    );
const peers = (count: number) => ({
  tunnels: Array.from({ length: count }, (_, at) => ({ ip_address: `192.0.2.${at + 2}`, host: `n${at + 2}` })),
});

test.each([
  ["network:ha_router_replicated_interface", true, "", ["n1", "n2", "n3"]],
  ["network:router_centralized_snat", true, "", ["n1", "n2", "n3"]],
  ["network:router_centralized_snat", false, "n2", ["n1", "n2"]],
])("a %s port, HA %s, is pinned to %o and flooded to on %o", async (device_owner, isHa, host, flooded) => {
  const vrrp = { network_id: "ha", device_owner: "network:router_ha_interface", device_id: "edge" };
  const ports = [
    boundPort("near", 10, "n1"),
    boundPort("inner", 1, "n2", { device_owner, device_id: "edge" }),
    boundPort("unbound", 52, "", vrrp),
    ...(isHa ? [boundPort("one", 50, "n2", vrrp), boundPort("two", 51, "n3", vrrp)] : []),
  ];
  const { cloud } = (await agentsOf({ ...onlySwitch(), tunnel_sync: peers(3), Port: among(ports) })).first;
  expect(cloud.ports.find(({ mac_address }) => mac_address.endsWith(":01"))?.["binding:host_id"] ?? "").toBe(host);
  expect(cloud.networks[0].hosts).toEqual(flooded);
});

test("on a large network, an HA router that is active here is flooded to where it stands by", async () => {
  const vrrp = { network_id: "ha", device_owner: "network:router_ha_interface", device_id: "edge" };
  const inner = portBody("inner", 1, {
    device_owner: "network:ha_router_replicated_interface",
    device_id: "edge",
    "binding:host_id": "n1",
  });
  const { first } = await agentsOf({
    ...onlySwitch(),
    tunnel_sync: peers(3),
    Subnet: [versioned("Subnet", { ...SUBNET, cidr: "10.0.0.0/16" })],
    Port: among([boundPort("near", 10, "n1"), boundPort("one", 50, "n1", vrrp), boundPort("two", 51, "n3", vrrp)]),
    get_ports: ({ filters }) => (filters["binding:host_id"].includes("n1") ? [inner] : []),
  });
  expect(first.cloud.networks[0].hosts).toEqual(["n1", "n3"]);
});

test("no reply holds more than a part of a large network's ports", async () => {
  const bodies = Array.from({ length: 6000 }, (_, at) =>
    portBody(`p${at}`, 0, {
      mac_address: `fa:16:3e:01:${(at + 0x1000).toString(16).replace(/../, "$&:")}`,
      fixed_ips: [{ subnet_id: "sub", ip_address: `10.0.${1 + (at >> 8)}.${at & 255}` }],
      "binding:host_id": `n${2 + (at % 200)}`,
    }),
  );
  const sizes: number[] = [];
  const counted = (answer) => (args) => {
    const reply = answer(args);
    sizes.push(reply.length);
    return reply;
  };
  const objects = bodies.map((body) => boundPort(body.id, 0, body["binding:host_id"], body));
  const { first } = await agentsOf({
    ...onlySwitch(),
    tunnel_sync: peers(200),
    Subnet: [versioned("Subnet", { ...SUBNET, cidr: "10.0.0.0/16" })],
    Port: counted(among([boundPort("near", 10, "n1"), ...objects])),
    get_ports: counted(({ filters }) =>
      bodies.filter((port) => filters["binding:host_id"].includes(port["binding:host_id"])),
    ),
  });
  expect(first.cloud.ports.filter((port) => port["binding:host_id"] !== "")).toHaveLength(6001);
  expect(Math.max(...sizes)).toBeLessThan(1025);
}, 60_000);
