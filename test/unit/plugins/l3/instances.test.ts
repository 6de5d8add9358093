import { Node, render } from "nucleon/internal";
import { describe, expect, test } from "vitest";
import { instancesOf, snatRepliesHook } from "../../../../plugins/l3/index.ts";
import { distributedCloud } from "../../../e2e/dvr/cloud.ts";
import { exampleCloud } from "../../../e2e/support/lab.ts";
import { vpcCloud } from "../../../e2e/vpc/cloud.ts";
import { describeNode, engine } from "../../support/cloud.ts";

const FLOATING = "203.0.113.20";

function rolesOn(cloud: object, host: string): string[] {
  const { node } = describeNode(cloud, { host });
  return instancesOf(node, node.requireNamed("routers", "edge")).map(({ role }) => role);
}

function vpcWithIpv6() {
  const cloud = distributedCloud();
  Object.assign(cloud.config.agent, { pipeline: "vpc", enable_vpc_v2: true });
  return cloud;
}

test.each([
  ["central", exampleCloud, ["central"], []],
  ["distributed", distributedCloud, ["local", "snat"], ["local"]],
  ["vpc", vpcCloud, ["flows", "snat"], ["flows"]],
  ["vpc with IPv6", vpcWithIpv6, ["flows", "advertiser", "snat"], ["flows"]],
])("a %s router's roles on the l3 host and on a compute node", (_, make, onGateway, onCompute) => {
  const cloud = make();
  expect([rolesOn(cloud, "n1"), rolesOn(cloud, "n2")]).toEqual([onGateway, onCompute]);
  cloud.routers[0].admin_state_up = false;
  expect([rolesOn(cloud, "n1"), rolesOn(cloud, "n2")]).toEqual([[], []]);
});

describe.each([
  ["distributed", distributedCloud],
  ["vpc", vpcCloud],
])("a %s router's floating IP", (_, make) => {
  /** For n1 and n2: the namespaces that hold the address, and whether the node translates it for its own VM. */
  const placesOf = (change: (node: Node) => Node) =>
    ["n1", "n2"].map((host) => {
      const desired = render(engine.features, change(describeNode(make(), { host }).node));
      const holders = desired.all("address").filter(({ cidr }) => cidr === `${FLOATING}/32`);
      const isLocal =
        desired.all("route").some(({ destination }) => destination === `${FLOATING}/32`) ||
        desired.all("flows").some(({ owner }) => owner.includes(FLOATING));
      return [...holders.map(({ netns }) => netns?.split("-")[0]), ...(isLocal ? ["local"] : [])];
    });

  const withService = ({ model, context }: Node) => {
    const service = snatRepliesHook.handle(() => [{ protocol: "udp", first: 53, last: 53 }]);
    return new Node(model, { ...context, hooks: [...context.hooks, service] });
  };

  test("is on its VM's node, even if a feature reaches the VM through the SNAT namespace", () => {
    expect(placesOf((node) => node)).toEqual([[], ["local"]]);
    expect(placesOf(withService)).toEqual([[], ["local"]]);
  });

  test("has the replies of that feature's ports picked out on the VM's node only", () => {
    const picksReplies = (node: Node): boolean =>
      render(engine.features, node).some((object) => /--sport 53 -j MARK|ct_tp_src=53/.test(JSON.stringify(object)));
    const [n1, n2] = ["n1", "n2"].map((host) => describeNode(make(), { host }).node) as [Node, Node];
    expect([withService(n1), withService(n2), n2].map(picksReplies)).toEqual([false, true, false]);
  });

  test("is in the SNAT namespace when it has no port", () => {
    const portless = ({ model, context }: Node) => {
      const floatingips = model.cloud.floatingips.map((fip) => ({ ...fip, port_id: null, fixed_ip_address: null }));
      return new Node({ ...model, cloud: { ...model.cloud, floatingips } }, context);
    };
    expect(placesOf(portless)).toEqual([["snat"], []]);
  });
});
