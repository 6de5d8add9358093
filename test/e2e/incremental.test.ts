// A daemon's passes, which follow the change, on a real switch and kernel. `status` compares everything.
import { dirname } from "node:path";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { histories } from "../unit/engine/histories.ts";
import { exampleCloud, Lab, type Machine, waitFor } from "./support/lab.ts";
import { LONG, SEED } from "./support/seed.ts";

/** `plugin` is the source of an outside plugin. */
async function watching(cloud: object, plugin?: string) {
  const lab = await Lab.up(undefined, { nodes: ["n1"] });
  onTestFinished(() => lab.down());
  const node = lab.on("n1");
  process.umask(0o022);
  lab.file("plugin/package.json", JSON.stringify({ name: "outside" }));
  const env = plugin ? { NUCLEON_PLUGINS: dirname(lab.file("plugin/index.ts", plugin)) } : {};
  const path = lab.file("watched.yaml", cloud);
  const daemon = node.spawn(["nucleon", "apply", path, "--watch", "--json", "--metrics", "9180"], { env });
  await daemon.waitForOutput('"ready"');
  const passes = async () =>
    Number(/^nucleon_passes_total (\d+)/m.exec(await node.run("curl -s --noproxy * http://127.0.0.1:9180/metrics"))[1]);
  /** Returns the drift once the pass that `act` brings has ended: `status` waits for the node's lock. */
  const driftAfter = async (act: () => unknown) => {
    const before = await passes();
    await act();
    await waitFor(async () => (await passes()) > before);
    return (await node.tryNucleon("status", { env })).drift;
  };
  return { lab, node, daemon, passes, driftAfter, write: (next: object) => lab.file("watched.yaml", next) };
}

const plug = (name: string): string => `ip link add ${name} up type veth peer name in-${name}
  ovs-vsctl add-port br-int ${name} -- set Interface ${name} external_ids:iface-id=${name}`;

/** Takes a history's acts as a fake host would, and gives the commands that do them. */
class Hypervisor {
  private readonly plugged = new Set<string>();
  private commands: string[] = [];

  plug(name: string): void {
    this.plugged.add(name);
    this.commands.push(plug(name));
  }

  unplug(name: string): boolean {
    return this.plugged.delete(name) && this.commands.push(`ovs-vsctl del-port ${name}; ip link del ${name}`) > 0;
  }

  retag(name: string, tag: number): void {
    if (this.plugged.has(name)) this.commands.push(`ovs-vsctl set Port ${name} tag=${3000 + tag}`);
  }

  take(): string[] {
    return this.commands.splice(0);
  }
}

test.each(fc.sample(histories, { seed: SEED, numRuns: LONG ? 30 : 2 }).map((events, index) => ({ events, index })))(
  `history $index of edits and plugs leaves no drift (seed ${SEED})`,
  async ({ events }) => {
    const { node, daemon, driftAfter, write } = await watching(events[0].cloud);
    const hypervisor = new Hypervisor();
    for (const [step, { cloud, act }] of events.entries()) {
      act?.(hypervisor as never);
      for (const command of hypervisor.take()) expect(await driftAfter(() => node.sh(command)), command).toEqual([]);
      if (cloud) expect(await driftAfter(() => write(cloud)), `step ${step}`).toEqual([]);
    }
    expect(daemon.stdout).not.toContain("cannot converge");
  },
);

const flowCount = async (node: Machine, filter: string) =>
  Number(/flow_count=(\d+)/.exec(await node.run(`ovs-ofctl dump-aggregate br-int ${filter}`))[1]);

test("a guest is wired in by one pass, which also notices that the bridge has lost other flows", async () => {
  const { node, passes, driftAfter } = await watching(exampleCloud());
  await node.run("ovs-ofctl del-flows br-int table=68");
  const before = await passes();
  expect(await driftAfter(() => node.sh(plug("web1")))).toEqual([]);
  expect([await passes(), await flowCount(node, "table=68")]).toEqual([before + 1, 3]);
});

/** Each port with this description gets the same flow, in a spelling of its own. */
const TWO_SPELLINGS = `import { DROP, flow, flows } from "nucleon";
const MATCHES = { short: { protocol: "tcp" }, long: { protocol: "ip", ipProtocol: 6 } };
export const features = [{ name: "spellings", *render(node) {
  for (const { id, description } of node.cloud.ports)
    if (description) yield flows("br-int", id, [flow(200, 1, MATCHES[description], DROP)]);
} }];`;

test("a flow that a plugin spells in two ways stays while either is described", async () => {
  const { node, driftAfter, write } = await watching(exampleCloud(), TWO_SPELLINGS);
  for (const descriptions of [["short"], ["short", "long"], ["short", ""], ["short", "long"], ["", "long"], []]) {
    const cloud = exampleCloud();
    for (const [index, description] of descriptions.entries()) cloud.ports[index].description = description;
    expect(await driftAfter(() => write(cloud))).toEqual([]);
    expect(await flowCount(node, "table=200")).toBe(Math.sign(descriptions.length));
  }
});
