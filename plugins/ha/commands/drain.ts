import { Flags } from "@oclif/core";
import {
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
import { type DrainStage, drainStageOf, isDrained, setDrainStage } from "../drained.ts";
import {
  activeRouters,
  electableInstances,
  offeredRouters,
  type Stranded,
  strandedRouters,
  unclaimed,
} from "../handover.ts";
import { haInstances } from "../instances.ts";
import { offeringMs } from "../monitor.ts";
import { advertSecondsOf } from "../options.ts";
import { survey } from "../survey.ts";
import { OrderCommand } from "./order.ts";

const MOST_NAMED = 20;
const SERVER_WAIT_MS = 60_000;
/** DHCP that has nowhere to go stays, so it is not waited for as long. */
const DHCP_WAIT_MS = 5000;
/** A session comes up within this, and tells of a peer's undrain. */
const BFD_WAIT_MS = 3000;
const MONITOR_WAIT_MS = 10_000;
/** A standby takes over within four advertisements. The rest is for a busy host. */
const takeOverMs = (node: Node): number => 4000 * advertSecondsOf(node) + 4000;

/** Hears of routers that did not go, and may throw. */
type Leave = (routers: readonly string[], reason: string) => void;

const inWords = (stranded: Stranded): string[] => [...stranded].map(([router, reason]) => `${router} (${reason})`);

const refusal = (stranded: Stranded, state: string): NucleonError =>
  new NucleonError(
    "in-use",
    `no other host would take ${listSome(inWords(stranded), MOST_NAMED)}`,
    `Give each another host that is up, or drain the rest with --yes. This host ${state}.`,
  );

const routersWithoutHa = (node: Node): string[] =>
  gatewayNamespaces(node).flatMap(({ router }) => (router.ha ? [] : labelOf("routers", router)));

const dhcpNetworks = (node: Node): string[] => dhcpServers(node).map(({ network }) => labelOf("networks", network));

abstract class DrainCommand extends OrderCommand {
  protected enter(stage: DrainStage | undefined, more?: CommandRequest): Promise<Outcome> {
    return this.order((edit) => setDrainStage(edit, stage), more);
  }

  /** Ends a drain, and waits for the link monitor to restore the routers' priority. */
  protected async end(more?: CommandRequest): Promise<Outcome> {
    const outcome = await this.enter(undefined, more);
    await this.awaitNone((node) => (drainStageOf(node.model) ? [] : offeredRouters(node)), MONITOR_WAIT_MS);
    return outcome;
  }

  /** Waits until this host has none of some work. The time counts from the last piece that went. */
  protected async awaitNone(
    workOf: (node: Node) => string[],
    patienceMs: number,
    signal?: AbortSignal,
  ): Promise<string[]> {
    let work = await this.stored(workOf);
    for (let end = performance.now() + patienceMs; work.length > 0 && performance.now() < end; ) {
      await Bun.sleep(200);
      signal?.throwIfAborted();
      const before = work.length;
      work = await this.stored(workOf);
      if (work.length < before) end = performance.now() + patienceMs;
    }
    return work;
  }
}

export class Drain extends DrainCommand {
  static override summary = "Hand this node's routers over to their other hosts, before maintenance.";
  static override description =
    "It lasts through a reboot, until `host undrain`. It refuses while a router would have no other host. Under nucleon's server, routers without HA and DHCP move too.";
  static override examples = ["<%= config.bin %> <%= command.id %> --check", "<%= config.bin %> <%= command.id %>"];
  static override flags = {
    yes: Flags.boolean({ char: "y", summary: "Drain even if a router has no other host. An HA router then stops." }),
  };

  async run(): Promise<void> {
    const { flags } = await this.input(Drain);
    const { node, stranded } = await this.examine();
    // A drained host is checked again, since the run that drained it may have been killed before it could tell.
    const wasDrained = isDrained(node.model);
    const refuseIfStranded = (more = ""): void => {
      if (stranded.size === 0 || flags.yes) return;
      throw refusal(stranded, wasDrained ? "stays drained until `nucleon host undrain`" : `is not drained${more}`);
    };
    refuseIfStranded();
    const leave: Leave = (routers, reason) => {
      for (const router of routers) stranded.set(router, stranded.get(router) ?? reason);
      refuseIfStranded(", but what has moved stays where it is");
    };

    const outcome = await withInterruption(async (signal) => {
      if (flags.check) return this.enter("drained");
      try {
        const outcome = await this.handOver(node, leave, signal);
        if (node.model.server === "nucleon")
          outcome.warnings.push(...(await this.awaitServer(node, stranded, leave, signal)));
        return outcome;
      } catch (error) {
        if (!wasDrained) await this.end({ signal: undefined });
        throw error;
      }
    });
    const stay = inWords(stranded).map((one) => `no other host takes ${one}`);
    this.report({ ...outcome, warnings: [...outcome.warnings, ...stay] });
  }

  /** Takes the HA routers through the stages. */
  private async handOver(node: Node, leave: Leave, signal: AbortSignal): Promise<Outcome> {
    const untaken = (routers: readonly string[]): void => leave(routers, "no standby took over");
    // Neutron's nodes never preempt, so there a router must stop here before another host takes it.
    const toProbe = node.underNeutron ? electableInstances(node) : [];
    if (!node.underNeutron && !isDrained(node.model) && haInstances(node).length > 0) {
      await this.enter("leaving");
      const patienceMs = offeringMs(activeRouters(node).length) + takeOverMs(node);
      untaken(await this.awaitNone(activeRouters, patienceMs, signal));
    }
    const outcome = await this.enter("drained");
    await this.awaitNone(activeRouters, takeOverMs(node), signal);
    untaken((await this.stored((_, host) => unclaimed(host, toProbe))).map(({ owner }) => owner));
    signal.throwIfAborted();
    return outcome;
  }

  /** Waits for our server to move the routers without HA, and DHCP. Returns warnings. */
  private async awaitServer(node: Node, stranded: Stranded, leave: Leave, signal: AbortSignal): Promise<string[]> {
    const movable = (now: Node): string[] => routersWithoutHa(now).filter((router) => !stranded.has(router));
    const routers = await this.awaitNone(movable, SERVER_WAIT_MS, signal);
    leave(routers, "the server did not move it");
    const mayMove = routers.length === 0 && node.peers.some(({ roles }) => roles.includes("dhcp"));
    const networks = await this.awaitNone(dhcpNetworks, mayMove ? DHCP_WAIT_MS : 0, signal);
    return networks.length > 0 ? [`DHCP is still served here for ${listSome(networks, MOST_NAMED)}`] : [];
  }

  /** Finds the routers that have nowhere to go. A refusal that rests on BFD waits for that to catch up. */
  private async examine(): Promise<{ node: Node; stranded: Stranded }> {
    for (const end = performance.now() + BFD_WAIT_MS; ; await Bun.sleep(200)) {
      const { node, seen } = await this.stored(async (node, host) => {
        if (node.underNeutron && haInstances(node).length > 0 && !host.exec.remote) requirePrograms(["arping"]);
        return { node, seen: await survey(node, host) };
      });
      const stranded = strandedRouters(node, seen);
      const mayPass = seen.peers.some(({ gateway, state, drained }) => gateway && (drained || state !== "up"));
      if (stranded.size === 0 || !mayPass || performance.now() > end) return { node, stranded };
    }
  }
}

export class Undrain extends DrainCommand {
  static override summary = "End a drain. This node stands by again, and takes nothing back by itself.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];

  async run(): Promise<void> {
    await this.input(Undrain);
    this.report(await this.end());
  }
}
