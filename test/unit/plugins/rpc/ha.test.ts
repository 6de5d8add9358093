// HA routers, as the L3 agent reads them from either server and reports on them.
import { type ChildProcess, spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { emptyModel } from "nucleon/internal";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { agentsOf, answers, boundPort, portBody, routed, versioned } from "./server.ts";

const HA_SUBNET = { id: "ha-sub", network_id: "ha-net", cidr: "169.254.192.0/18" };
const HA_PORT = portBody("vrrp", 7, {
  network_id: "ha-net",
  device_owner: "network:router_ha_interface",
  device_id: "router",
  fixed_ips: [{ subnet_id: "ha-sub", ip_address: "169.254.192.7" }],
  subnets: [HA_SUBNET],
});
const [INNER] = answers().sync_routers[0]._interfaces;

function haRouted(fields: object = {}) {
  const _interfaces = [{ ...INNER, device_owner: "network:ha_router_replicated_interface" }];
  const table = routed({ ha: true, ha_vr_id: 9, _ha_interface: HA_PORT, _ha_state: "standby", _interfaces, ...fields });
  const segments = [versioned("NetworkSegment", { network_type: "vxlan", segmentation_id: 79 })];
  const states: object[] = [];
  return {
    ...table,
    Network: [...table.Network, versioned("Network", { id: "ha-net", segments })],
    Subnet: [...table.Subnet, versioned("Subnet", HA_SUBNET)],
    update_ha_routers_states: (args) => void states.push(args.states),
    get_ports: [],
    states,
  };
}

const routerNamespaces = ({ desired }) => [...desired.namespaces.keys()].filter((name) => /-router$/.test(name)).sort();
const UPDATED = ["l3_agent", "routers_updated", { routers: ["router"] }] as const;

test("Neutron's HA router runs here with its HA port", async () => {
  const { first } = await agentsOf(haRouted());
  expect(first.cloud.routers).toMatchObject([{ ha: true, host: "n1", ha_vr_id: 9 }]);
  expect(first.node.lookup("ports", "vrrp")).toMatchObject({ "binding:host_id": "n1", fixed_ips: HA_PORT.fixed_ips });
  expect(first.cloud.floatingips).toHaveLength(1);
  expect(routerNamespaces(first)).toEqual(["qrouter-router"]);
  expect(first.warnings).toEqual([]);
});

test.each([
  [["n2", "n1"], "n1", ["qrouter-router"]],
  [["n2"], undefined, []],
])("our server's HA router on %o", async (_ha_hosts, host, namespaces) => {
  const { first } = await agentsOf(haRouted({ _ha_hosts, _ha_interface: undefined, ha_vr_id: undefined }));
  expect(first.cloud.routers).toMatchObject(host ? [{ ha: true, host, ha_hosts: _ha_hosts }] : []);
  expect(routerNamespaces(first)).toEqual(namespaces);
});

test.each([
  ["with an HA port here has its SNAT here", HA_PORT, ["qrouter-router", "snat-router"]],
  ["without one has only its copy here", undefined, ["qrouter-router"]],
])("a distributed HA router %s, whichever host is active", async (_, _ha_interface, namespaces) => {
  const _interfaces = [{ ...INNER, device_owner: "network:router_interface_distributed" }];
  const snat = { device_owner: "network:router_centralized_snat", device_id: "router", subnets: INNER.subnets };
  const _snat_router_interfaces = [portBody("snat", 3, snat)];
  for (const gw_port_host of ["n1", "n2", null]) {
    const table = {
      ...haRouted({
        distributed: true,
        gw_port_host,
        _ha_interface,
        _interfaces,
        _snat_router_interfaces,
        _floatingips: [],
      }),
      get_dvr_mac_address_by_host: {},
      get_dvr_mac_address_list: [{ host: "n1", mac_address: "fa:16:3f:00:00:01" }],
      get_ports_by_subnet: [],
      get_agent_gateway_port: null,
    };
    const options = { "agent.enable_distributed_routing": "true", "DEFAULT.agent_mode": "dvr_snat" };
    const { first } = await agentsOf(table, { options });
    expect(routerNamespaces(first)).toEqual(namespaces);
    // Neutron's nodes drop a distributed router's ARP requests.
    expect(first.desired.inside("qrouter-router", "neighbour")).toContainEqual(
      expect.objectContaining({ ip: "10.0.0.3" }),
    );
    expect(first.warnings).toEqual([]);
  }
});

describe.each([
  ["no HA port", { _ha_interface: undefined }],
  ["an unreadable HA port", { _ha_interface: { ...HA_PORT, mac_address: "x" } }],
  ["no VRID", { ha_vr_id: 0 }],
])("an HA router with %s", (_, fields) => {
  const warnings = [expect.stringContaining("its HA port is missing or cannot be read")];

  test("is not started, and stops if it was a plain router", async () => {
    for (const model of [undefined, (await agentsOf(routed())).first.node.model]) {
      const { first } = await agentsOf(haRouted(fields), { model });
      expect(routerNamespaces(first)).toEqual([]);
      expect(first.warnings).toEqual(warnings);
    }
  });

  test("goes on as it was, with the HA port that it had", async () => {
    const { first, table, send, pass } = await agentsOf(haRouted());
    Object.assign(table.sync_routers[0], fields);
    await send(...UPDATED);
    const next = await pass();
    expect(next.cloud.routers).toEqual(first.cloud.routers);
    expect(next.node.lookup("ports", "vrrp")).toMatchObject({ "binding:host_id": "n1" });
    expect(next.warnings).toEqual(warnings);
  });
});

test("an HA router whose HA network cannot be carried is not started", async () => {
  const table = haRouted();
  table.Network.pop();
  const { first } = await agentsOf(table);
  expect(routerNamespaces(first)).toEqual([]);
  expect(first.warnings).toContainEqual(expect.stringContaining("its HA port has no usable network"));
});

const isHeld = ({ desired }) => desired.all("daemon").find(({ argv }) => argv[0] === "keepalived").held ?? false;

test("keepalived is held back until the HA port is ACTIVE", async () => {
  const { first, table, send, pass } = await agentsOf(haRouted({ _ha_interface: { ...HA_PORT, status: "DOWN" } }));
  expect(isHeld(first)).toBe(true);
  Object.assign(table.sync_routers[0], { _ha_interface: HA_PORT });
  await send(...UPDATED);
  expect(isHeld(await pass())).toBe(false);
});

test.each([
  ["after a reboot", { agents: ["l3"] }, true],
  ["after a restart", { agents: ["l3"], namespaces: ["qrouter-router"] }, false],
  ["in check mode", { agents: ["l3"], checking: true }, false],
  ["on our own switch", {}, false],
])("only a reboot under Neutron's OVS agent outdates an HA port's status: %s", async (_, start, isReset) => {
  const table = haRouted();
  const update_all_ha_network_port_statuses = () =>
    void Object.assign(table.sync_routers[0], { _ha_interface: { ...HA_PORT, status: "DOWN" } });
  const { first } = await agentsOf({ ...table, update_all_ha_network_port_statuses }, start);
  expect(isHeld(first)).toBe(isReset);
});

test("the records of the HA routers that an earlier version left alone are dropped", async () => {
  const slots = { "ha-routers": { router: { gatewayPort: "gw", held: {}, withdrawn: ["203.0.113.9"] } } };
  const { first } = await agentsOf(haRouted(), { model: { ...emptyModel(), slots } });
  expect(first.node.model.slots["ha-routers"] ?? {}).toEqual({});
});

test("a standby reports an interface up that is ACTIVE elsewhere, so that it gets the network's broadcasts", async () => {
  const table = haRouted();
  const up: string[] = [];
  Object.assign(table.sync_routers[0]._interfaces[0], { "binding:host_id": "n2" });
  table.Port.push(boundPort("inner", 1, "n2", { device_owner: "network:ha_router_replicated_interface" }));
  const update_device_list = ({ devices_up }) => {
    up.push(...devices_up);
    return {};
  };
  const { first, pass } = await agentsOf({ ...table, update_device_list });
  first.tell();
  (await pass()).tell();
  await pass();
  expect(up.filter((id) => id === "inner")).toEqual(["inner"]);
});

describe("the state of an HA router", () => {
  let folder: string;
  let keepalived: ChildProcess;
  beforeEach(() => {
    folder = mkdtempSync(join(tmpdir(), "nucleon-ha-"));
    mkdirSync(join(folder, "router"));
  });
  afterEach(() => {
    keepalived.kill();
    rmSync(folder, { recursive: true });
  });

  async function agentIn(state: string, table: Record<string, unknown>, checking = false) {
    const become = (next: string) => writeFileSync(join(folder, "router", "state"), next);
    become(state);
    // A process that names the router's folder stands in for keepalived.
    keepalived = spawn("sh", ["-c", "read -r _", join(folder, "router/")]);
    writeFileSync(join(folder, "router.pid.keepalived"), String(keepalived.pid));
    const agents = await agentsOf(table, { checking, options: { "DEFAULT.ha_confs_path": folder } });
    const settle = async () => {
      (await agents.pass()).tell();
      await agents.pass();
    };
    await settle();
    return { ...agents, become, settle };
  }

  test("is reported at each transition, and whenever the server has another", async () => {
    const table = haRouted();
    const { become, settle, send } = await agentIn("backup", table);
    expect(table.states).toEqual([]);
    become("primary");
    await settle();
    await settle();
    expect(table.states).toEqual([{ router: "active" }]);
    await send(...UPDATED);
    await settle();
    expect(table.states).toEqual([{ router: "active" }, { router: "active" }]);
  });

  test("is reported after a failed call, even if it has changed back", async () => {
    const table = haRouted();
    const report = table.update_ha_routers_states;
    table.update_ha_routers_states = () => {
      throw new Error("the database is away");
    };
    const { become, settle, agentSet } = await agentIn("primary", table);
    become("backup");
    table.update_ha_routers_states = report;
    agentSet.resync();
    await settle();
    expect(table.states).toEqual([{ router: "standby" }]);
  });

  test("is not reported in check mode", async () => {
    const table = haRouted();
    await agentIn("primary", table, true);
    expect(table.states).toEqual([]);
  });
});
