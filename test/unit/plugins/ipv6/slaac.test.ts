import { CloudIndex, type Model, type ModelEdit, Problems } from "nucleon/internal";
import { expect, test } from "vitest";
import { describeNode, engine } from "../../support/cloud.ts";

const V4 = { name: "v4", network_id: "net", cidr: "10.0.0.0/24" };
const V6 = { name: "v6", network_id: "net", cidr: "2001:db8::/64", ipv6_ra_mode: "slaac" };
const VM = { name: "vm", network_id: "net", mac_address: "fa:16:3e:00:00:01", fixed_ips: ["10.0.0.9"] };
const BOTH = ["10.0.0.9", "2001:db8::f816:3eff:fe00:1"];

const fromFile = (subnets: object[], ports: object[]) =>
  describeNode({ networks: [{ name: "net" }], subnets, ports }).model;
const addressesIn = ({ cloud }: Model) =>
  new CloudIndex(cloud).named("ports", "vm")?.fixed_ips.map(({ ip_address }) => ip_address);
const here = () => "flags";

function afterCommand(stored: Model, edit: (edit: ModelEdit) => void): Model {
  const problems = new Problems();
  const { model } = engine.propose(stored, { config: {}, edit }, problems);
  expect(problems.errors).toEqual([]);
  return model;
}

test.each([
  [["10.0.0.9"], BOTH],
  [BOTH, BOTH],
  [BOTH.toReversed(), BOTH.toReversed()],
  [undefined, ["10.0.0.3", BOTH[1]]],
])("a port with the fixed_ips %j has %j, and an unrelated command leaves it so", (fixed_ips, addresses) => {
  const model = fromFile([V6, V4], [{ ...VM, fixed_ips }]);
  expect(addressesIn(model)).toEqual(addresses);
  expect(addressesIn(afterCommand(model, (edit) => edit.put("networks", undefined, { name: "other" }, here)))).toEqual(
    addresses,
  );
});

test("the address comes with its subnet, follows the MAC, and does not keep the subnet from going", () => {
  let model = afterCommand(fromFile([V4], []), (edit) => edit.put("ports", undefined, VM, here));
  model = afterCommand(model, (edit) => edit.put("subnets", undefined, V6, here));
  expect(addressesIn(model)).toEqual(BOTH);
  const mac_address = "fa:16:3e:00:00:02";
  model = afterCommand(model, (edit) => edit.put("ports", edit.stored.named("ports", "vm"), { mac_address }, here));
  expect(addressesIn(model)).toEqual(["10.0.0.9", "2001:db8::f816:3eff:fe00:2"]);
  model = afterCommand(model, (edit) => edit.remove("subnets", edit.stored.requireNamed("subnets", "v6")));
  expect(addressesIn(model)).toEqual(["10.0.0.9"]);
});
