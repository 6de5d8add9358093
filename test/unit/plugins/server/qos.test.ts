// Policies on floating IPs and gateways, as members and admins meet them.
import { beforeEach, expect, test } from "vitest";
import type { Client } from "../../../e2e/server/server.ts";
import { serverWithProjects } from "./projects.ts";

let admin: Client;
let alice: Client;
let network_id: string;
let hidden: string;
let shared: string;

beforeEach(async () => {
  ({ admin, alice } = await serverWithProjects());
  ({ network_id } = await admin.network("203.0.113.0/24", { "router:external": true }));
  hidden = (await admin.create("qos/policies", {})).id;
  shared = (await admin.create("qos/policies", { shared: true })).id;
});

const HOLDERS = {
  floatingip: { made: () => ({ floating_network_id: network_id }), bound: (fields: object) => fields },
  router: { made: () => ({}), bound: (fields: object) => ({ external_gateway_info: { network_id, ...fields } }) },
};

test.each(Object.entries(HOLDERS))(
  "a member can neither use nor escape a hidden policy on a %s",
  async (kind, holder) => {
    const { id } = await alice.create(`${kind}s`, holder.made());
    const put = (client: Client, qos_policy_id?: string | null) =>
      client.verdict("PUT", `${kind}s/${id}`, { [kind]: holder.bound({ qos_policy_id }) });
    const shown = async () => JSON.stringify(await alice.api("GET", `${kind}s/${id}`));

    expect(await put(alice, hidden)).toBe("404 QosPolicyNotFound");
    expect(await put(alice, shared)).toBe("200");
    expect(await shown()).toContain(shared);
    expect(await put(admin, hidden)).toBe("200");
    for (const other of [null, shared]) expect(await put(alice, other)).toBe("403 PolicyRemoveAuthorizationError");
    expect(await put(alice)).toBe("200");
    expect(await shown()).toContain(hidden);
    expect(await admin.verdict("DELETE", `qos/policies/${hidden}`)).toBe("409 QosPolicyInUse");
    expect(await put(admin, null)).toBe("200");
    expect(await admin.verdict("DELETE", `qos/policies/${hidden}`)).toBe("204");
  },
);

test("a port's resource_request follows its network's minimums, and only an admin sees it", async () => {
  const own = (await alice.network("10.0.0.0/24", { qos_policy_id: shared })).network_id;
  const { id } = await alice.create("ports", { network_id: own });
  const portOf = async (client: Client) => (await client.api("GET", `ports/${id}`)).port;
  expect((await portOf(admin)).resource_request).toBeNull();
  await admin.create(`qos/policies/${shared}/minimum_packet_rate_rules`, { min_kpps: 7, direction: "any" });
  expect((await portOf(admin)).resource_request.request_groups).toMatchObject([
    { required: ["CUSTOM_VNIC_TYPE_NORMAL"], resources: { NET_PACKET_RATE_KILOPACKET_PER_SEC: 7 } },
  ]);
  expect(await portOf(alice)).not.toHaveProperty("resource_request");
});
