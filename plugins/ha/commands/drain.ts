import { Flags } from "@oclif/core";
import {
  ChangeCommand,
  type CommandRequest,
  labelOf,
  listSome,
  type Node,
  NucleonError,
  type Outcome,
  requirePrograms,
  withInterruption,
} from "nucleon/internal";
import { dhcpServers } from "../../dhcp/index.ts";
import { gatewayNamespaces } from "../../l3/index.ts";
import { type DrainStage, isDrained, setDrainStage } from "../drained.ts";
import { notifiedStateOf } from "../files.ts";
import { strandedRouters, unclaimed } from "../handover.ts";
import { type HaInstance, haInstances } from "../instances.ts";
import { advertSecondsOf } from "../options.ts";
import { survey } from "../survey.ts";

const MOST_NAMED = 20;
const SERVER_WAIT_MS = 60_000;
/** DHCP that has nowhere to go stays, so it is not waited for as long. */
const DHCP_WAIT_MS = 5000;
/** A session comes up within this, and tells of a peer's undrain. */
const BFD_WAIT_MS = 3000;
/** A standby takes over within four advertisements. The rest is for a busy host. */
const takeOverMs = (node: Node): number => 4000 * advertSecondsOf(node) + 4000;

type Leave = (routers: readonly string[]) => void;

const stranded = (routers: readonly string[], more = ""): NucleonError =>
  new NucleonError(
    "in-use",
    `no other host would take ${listSome(routers, MOST_NAMED)}`,
    `Give each another host that is up, or drain the rest with --yes. This host is not drained${more}.`,
  );

const activeInstances = (node: Node): HaInstance[] =>
  haInstances(node).filter(({ router, isAlone }) => !isAlone && notifiedStateOf(node, router) === "active");

const activeRouters = (node: Node): string[] => activeInstances(node).map(({ owner }) => owner);

const routersWithoutHa = (node: Node): string[] =>
  gatewayNamespaces(node).flatMap(({ router }) => (router.ha ? [] : labelOf("routers", router)));

const dhcpNetworks = (node: Node): string[] => dhcpServers(node).map(({ network }) => labelOf("networks", network));

export class Drain extends ChangeCommand {
  static override summary = "Hand this node's routers over to their other hosts, before maintenance.";
  static override description =
    "It lasts through a reboot, until `host undrain`. It refuses while a router would have no other host. Under nucleon's server, routers without HA and DHCP move too.";
  static override examples = ["<%= config.bin %> <%= command.id %> --check", "<%= config.bin %> <%= command.id %>"];
  static override flags = {
    yes: Flags.boolean({ char: "y", summary: "Drain even if a router has no other host. An HA router then stops." }),
  };

  async run(): Promise<void> {
    const { flags } = await this.input(Drain);
    const { node, refused } = await this.examine();
    const mayRefuse = !flags.yes && !isDrained(node.model);
    if (refused.length > 0 && mayRefuse) throw stranded(refused);
    const left = [...refused];
    const leave: Leave = (routers) => {
      if (routers.length > 0 && mayRefuse) throw stranded(routers, ", but what has moved stays where it is");
      if (refused.length === 0) left.push(...routers);
    };

    const outcome = await withInterruption(async (signal) => {
      if (flags.check || isDrained(node.model)) return this.enter("drained");
      try {
        return await this.drain(node, refused.length === 0, leave, signal);
      } catch (error) {
        await this.enter(undefined, { signal: undefined, confirmTimeout: undefined });
        throw error;
      }
    });
    const stay = left.map((one) => `no other host takes ${one}`);
    this.report({ ...outcome, warnings: [...outcome.warnings, ...stay] });
  }

  private enter(stage: DrainStage | undefined, more: CommandRequest = {}): Promise<Outcome> {
    return this.converge({ edit: (edit) => setDrainStage(edit, stage), maintains: true, ...more });
  }

  /** Goes through the stages. `leave` hears of the routers that did not go, and may throw. */
  private async drain(node: Node, mayAllGo: boolean, leave: Leave, signal: AbortSignal): Promise<Outcome> {
    const untaken = (owners: readonly string[]): void => leave(owners.map((one) => `${one} (no standby took over)`));
    // Neutron's nodes never preempt, so there a router must stop here before another host takes it.
    const toProbe = node.underNeutron ? activeInstances(node) : [];
    if (!node.underNeutron && haInstances(node).length > 0) {
      await this.enter("leaving");
      untaken(await this.awaitNone(activeRouters, takeOverMs(node), signal));
    }
    const outcome = await this.enter("drained");
    await this.awaitNone(activeRouters, takeOverMs(node), signal);
    untaken((await this.stored((_, host) => unclaimed(host, toProbe))).map(({ owner }) => owner));
    signal.throwIfAborted();
    if (node.model.server !== "nucleon" || !mayAllGo) return outcome;

    const routers = await this.awaitNone(routersWithoutHa, SERVER_WAIT_MS, signal);
    leave(routers.map((label) => `${label} (the server did not move it)`));
    const mayMove = routers.length === 0 && node.peers.some(({ roles }) => roles.includes("dhcp"));
    const networks = await this.awaitNone(dhcpNetworks, mayMove ? DHCP_WAIT_MS : 0, signal);
    if (networks.length > 0) outcome.warnings.push(`DHCP is still served here for ${listSome(networks, MOST_NAMED)}`);
    return outcome;
  }

  /** Finds the routers that have nowhere to go. A refusal that rests on BFD waits for that to catch up. */
  private async examine(): Promise<{ node: Node; refused: string[] }> {
    for (const end = performance.now() + BFD_WAIT_MS; ; await Bun.sleep(200)) {
      const { node, seen } = await this.stored(async (node, host) => {
        if (node.underNeutron && haInstances(node).length > 0 && !host.exec.remote) requirePrograms(["arping"]);
        return { node, seen: await survey(node, host) };
      });
      const refused = strandedRouters(node, seen);
      const mayPass = seen.peers.some(({ gateway, state, drained }) => gateway && (drained || state !== "up"));
      if (refused.length === 0 || !mayPass || performance.now() > end) return { node, refused };
    }
  }

  /** Waits until this host has none of some work. The time counts from the last piece that went. */
  private async awaitNone(
    workOf: (node: Node) => string[],
    patienceMs: number,
    signal: AbortSignal,
  ): Promise<string[]> {
    let work = await this.stored(workOf);
    for (let end = performance.now() + patienceMs; work.length > 0 && performance.now() < end; ) {
      await Bun.sleep(200);
      signal.throwIfAborted();
      const before = work.length;
      work = await this.stored(workOf);
      if (work.length < before) end = performance.now() + patienceMs;
    }
    return work;
  }
}

export class Undrain extends ChangeCommand {
  static override summary = "End a drain. This node stands by again, and takes nothing back by itself.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];

  async run(): Promise<void> {
    await this.input(Undrain);
    await this.change({ edit: (edit) => setDrainStage(edit, undefined), maintains: true });
  }
}
