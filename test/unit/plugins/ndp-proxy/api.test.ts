// What the comparison with neutron-server does not show: projects, export and import, and the agents' side.
import { beforeEach, expect, test } from "vitest";
import { wire as helperWire } from "../../../../plugins/conntrack-helpers/wire.ts";
import { wire } from "../../../../plugins/ndp-proxy/wire.ts";
import { endpointsOf } from "../../../../plugins/server/agents/endpoints.ts";
import { AgentType, SYSTEM, Topic } from "../../../../plugins/server/sdk.ts";
import { exportCloud } from "../../../../plugins/server/transfer/export.ts";
import { FTP, publish, scopedCloud, TFTP, WEB2_V6 } from "../../../e2e/router-extensions/cloud.ts";
import { InMemory, importInto } from "../server/in-memory.ts";
import { serverWithProjects } from "../server/projects.ts";

async function start() {
  const server = await serverWithProjects();
  const cloud = scopedCloud("central", { enable_ndp_proxy: true, conntrack_helpers: [FTP] }, [publish("web2")]);
  await importInto(server.service, cloud);
  const [[router], [proxy]] = [await server.admin.list("routers"), await server.admin.list("ndp_proxies")];
  return { ...server, router, proxy };
}

let s: Awaited<ReturnType<typeof start>>;
beforeEach(async () => {
  s = await start();
});

test.each([true, false])("an export imports as it was, with enable_ndp_proxy %s", async (enable_ndp_proxy) => {
  await s.admin.update("routers", s.router.id, { enable_ndp_proxy });
  const { admin, service } = await serverWithProjects();
  await importInto(service, await s.service.read(SYSTEM, exportCloud));
  expect(await admin.show("routers", s.router.id)).toMatchObject({ enable_ndp_proxy, conntrack_helpers: [FTP] });
  expect(await admin.list("ndp_proxies")).toMatchObject([{ id: s.proxy.id, name: "to-web2", ip_address: WEB2_V6 }]);
});

test("a project cannot publish another's port, nor use another's router", async () => {
  const { port_id, router_id } = s.proxy;
  const { network_id } = await s.admin.show("ports", port_id);
  await s.admin.update("networks", network_id, { shared: true });
  const [port, router] = [await s.alice.create("ports", { network_id }), await s.alice.create("routers", {})];
  const post = (ndp_proxy: object) => s.alice.verdict("POST", "ndp_proxies", { ndp_proxy });
  expect(await post({ router_id, port_id: port.id })).toBe("404 RouterNotFound");
  expect(await post({ router_id: router.id, port_id })).toBe("404 PortNotFound");
  expect(await s.alice.list("ndp_proxies")).toEqual([]);
});

test("a proxy goes with its address, and keeps its pool in the address scope", async () => {
  const [pool] = await s.admin.list("subnetpools");
  const unscope = () => s.admin.verdict("PUT", `subnetpools/${pool.id}`, { subnetpool: { address_scope_id: null } });
  expect(await unscope()).toBe("409 RouterGatewayNotValid");
  await s.admin.update("ports", s.proxy.port_id, { fixed_ips: [{ ip_address: "10.0.1.11" }] });
  expect(await s.admin.list("ndp_proxies")).toEqual([]);
});

test("a proxy keeps its network from being moved into a pool of another scope", async () => {
  const { network_id } = await s.admin.show("ports", s.proxy.port_id);
  const onboard = async (more: object) => {
    const { id } = await s.admin.create("subnetpools", { name: "other", prefixes: ["fd00::/48"], ...more });
    return s.admin.verdict("PUT", `subnetpools/${id}/onboard_network_subnets`, { network_id });
  };
  const scope = await s.admin.create("address-scopes", { ip_version: 6 });
  expect(await onboard({})).toBe("409 RouterGatewayInUseByNDPProxy");
  expect(await onboard({ address_scope_id: scope.id })).toBe("409 RouterGatewayInUseByNDPProxy");
});

test("agents pull a router's proxies and helpers, and are pushed their deletion", async () => {
  const [core, reports] = [Topic.CORE, Topic.REPORTS].map((wanted) =>
    endpointsOf(s.service, "ctl").find(({ topic }) => topic === wanted),
  );
  const agent_state = { agent_type: AgentType.L3, binary: "l3", topic: "l3_agent", host: "n1", configurations: {} };
  await reports.methods.report_state({ agent_state: { agent_state } });
  const pulled = async ({ object, schema }) => {
    const question = { resource_type: object.name, filter_kwargs: { router_id: [s.router.id] } };
    return schema.parse((await core.methods.bulk_pull(question))[0]["versioned_object.data"]).resource;
  };
  expect(await pulled(wire)).toMatchObject({ id: s.proxy.id, ip_address: WEB2_V6 });
  const helper = await pulled(helperWire);
  expect(helper).toMatchObject(FTP);

  await s.admin.api("DELETE", `ndp_proxies/${s.proxy.id}`);
  await s.admin.api("DELETE", `routers/${s.router.id}/conntrack_helpers/${helper.id}`);
  const outbox = await s.service.read(SYSTEM, ({ db }) => db.query.selectFrom("outbox").selectAll().execute());
  const deletions = outbox.flatMap(({ message }) =>
    message.args.event_type === "deleted" ? message.address.topic : [],
  );
  expect(deletions).toEqual(["neutron-vo-NDPProxy-1.0", "neutron-vo-ConntrackHelper-1.0"]);
});

test("the server's options choose the helpers on offer, and a new router's enable_ndp_proxy", async () => {
  const server = await InMemory.start({
    "DEFAULT.allowed_conntrack_helpers": "tftp:udp, sip:udp",
    "DEFAULT.enable_ndp_proxy_by_default": "true",
  });
  await server.import(scopedCloud());
  const [{ id, enable_ndp_proxy, external_gateway_info }] = await server.list("routers");
  const gateway = { network_id: external_gateway_info.network_id };
  const made = await Array.fromAsync([gateway, null], (info) =>
    server.create("routers", { external_gateway_info: info }),
  );
  expect([enable_ndp_proxy, ...made.map((router) => router.enable_ndp_proxy)]).toEqual([false, true, false]);

  const post = (conntrack_helper: object) =>
    server.verdict("POST", `routers/${id}/conntrack_helpers`, { conntrack_helper });
  expect(await post(FTP)).toBe("400 ConntrackHelperNotAllowed");
  expect(await post({ ...FTP, helper: "sip" })).toBe("400 InvalidProtocolForHelper");
  expect(await post(TFTP)).toMatch(/^201/);
});
