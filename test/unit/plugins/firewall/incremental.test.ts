import * as fc from "fast-check";
import {
  attachments,
  deriveId,
  emptyModel,
  type Facts,
  indexBy,
  noFacts,
  Problems,
  retainedMap,
} from "nucleon/internal";
import { expect, test } from "vitest";
import { DRIVER_OF } from "../../../../src/engine/drivers.ts";
import { Rendering } from "../../../../src/engine/rendering.ts";
import { describeNode, engine } from "../../support/cloud.ts";
import { seeded } from "../../support/mangle.ts";
import { plugged } from "../../support/plugged.ts";
import { guestHistories } from "./guests.ts";

const objectsOf = (desired) => Object.keys(DRIVER_OF).flatMap((kind) => (kind === "probe" ? [] : desired.all(kind)));

/** Gives each state of a node to one rendering, and expects of it what a rendering from scratch has. */
function follower() {
  const rendering = new Rendering(engine.features);
  let stored = emptyModel();
  const attached = { [deriveId("ports", "vm0")]: { port: "vm0", type: "netns", netns: "vm0", addresses: true } };
  return (cloud: object, facts: Facts) => {
    const whole = describeNode(cloud, {
      stored: { ...stored, slots: { [attachments.name]: attached } },
      facts,
      yes: true,
    });
    expect(whole.errors).toEqual([]);
    const problems = new Problems();
    const difference = rendering.update(engine.nodeOf(whole.node, facts, problems));
    expect(objectsOf(rendering.desired)).toEqual(objectsOf(whole.desired));
    expect(rendering.node.allocator.result).toEqual(whole.model.allocations);
    expect(problems.warnings.toSorted()).toEqual(whole.warnings.toSorted());
    stored = whole.model;
    return difference;
  };
}

test("under every driver, a daemon's rendering follows guests, groups and an attachment", { timeout: 600_000 }, () => {
  const property = fc.property(guestHistories, (states) => {
    const follow = follower();
    let facts = noFacts();
    const byName = (last, rows) =>
      retainedMap(
        last,
        indexBy(rows, ({ name }) => name),
      );
    for (const { cloud, devices, links } of states) {
      facts = {
        ...facts,
        switch: { ...facts.switch, ports: byName(facts.switch.ports, devices) },
        host: { ...facts.host, links: byName(facts.host.links, links) },
      };
      follow(cloud, facts);
    }
  });
  fc.assert(property, { ...seeded(20), endOnFailure: true });
});

test("a new address of a large group replaces only a stretch of its flows", () => {
  const [follow, facts] = [follower(), plugged("vm")];
  const addresses = Array.from({ length: 2000 }, (_, index) => `10.1.${index >> 8}.${index & 255}/32`);
  const cloudWith = (addresses: string[]) => ({
    networks: [{ name: "red" }],
    ports: [{ name: "vm", network_id: "red", security_groups: ["web"] }],
    security_groups: [
      { name: "web", security_group_rules: [{ direction: "ingress", remote_address_group_id: "all" }] },
    ],
    address_groups: [{ name: "all", addresses }],
  });
  follow(cloudWith(addresses.toSpliced(1000, 1)), facts);
  const added = follow(cloudWith(addresses), facts).added.flatMap(({ flows = [] }) => flows);
  expect(added.filter(({ match }) => match.includes("10.1.3.232"))).toHaveLength(1);
  expect(added.length).toBeLessThan(300);
});
