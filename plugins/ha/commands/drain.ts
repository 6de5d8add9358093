import { Flags } from "@oclif/core";
import {
  ChangeCommand,
  eventually,
  labelOf,
  listSome,
  type Node,
  NucleonError,
  type Outcome,
  requirePrograms,
} from "nucleon/internal";
import { dhcpServers } from "../../dhcp/index.ts";
import { gatewayNamespaces } from "../../l3/index.ts";
import { isDrained, renewClaims, setDrained } from "../drained.ts";
import { notifiedStateOf } from "../files.ts";
import { strandedRouters, unclaimed } from "../handover.ts";
import { type HaInstance, haInstances } from "../instances.ts";
import { survey } from "../survey.ts";

const MOST_NAMED = 20;
const SERVER_WAIT_MS = 60_000;
/** DHCP that has nowhere to go stays, so it is not waited for as long. */
const DHCP_WAIT_MS = 5000;
/** A session comes up within this, and tells of a peer's undrain. */
const BFD_WAIT_MS = 3000;
const STEP_DOWN_MS = 10_000;

const stranded = (routers: readonly string[], more = ""): NucleonError =>
  new NucleonError(
    "in-use",
    `no other host would take ${listSome(routers, MOST_NAMED)}`,
    `Give each another host that is up, or drain the rest with --yes. This host is not drained${more}.`,
  );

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
    const wasDrained = isDrained(node.model);
    if (refused.length > 0 && !flags.yes && !wasDrained) throw stranded(refused);
    const active = haInstances(node).filter(({ router }) => notifiedStateOf(node, router) === "active");

    const outcome = await this.converge({ edit: (edit) => setDrained(edit, true) });
    const left = flags.check || refused.length > 0 ? refused : await this.awaitHandover(node, active, outcome);
    if (left.length > 0 && !flags.yes && !wasDrained) {
      await this.converge({ edit: (edit) => setDrained(edit, false), confirmTimeout: undefined });
      throw stranded(left, ", but what has moved stays where it is");
    }
    this.report({ ...outcome, warnings: [...outcome.warnings, ...left.map((one) => `no other host takes ${one}`)] });
  }

  /** Finds the routers that have nowhere to go. A refusal that rests on BFD waits for that to catch up. */
  private async examine(): Promise<{ node: Node; refused: string[] }> {
    for (const end = performance.now() + BFD_WAIT_MS; ; await Bun.sleep(200)) {
      const { node, seen } = await this.stored(async (node, host) => {
        if (haInstances(node).length > 0 && !host.exec.remote) requirePrograms(["arping"]);
        return { node, seen: await survey(node, host) };
      });
      const refused = strandedRouters(node, seen);
      const mayPass = seen.peers.some(({ gateway, state, drained }) => gateway && (drained || state !== "up"));
      if (refused.length === 0 || !mayPass || performance.now() > end) return { node, refused };
    }
  }

  /** Returns the routers that did not go. */
  private async awaitHandover(node: Node, active: readonly HaInstance[], { warnings }: Outcome): Promise<string[]> {
    await eventually(() => active.every(({ router }) => notifiedStateOf(node, router) === "standby"), STEP_DOWN_MS);
    const idle = await this.stored((_, host) => unclaimed(host, active));
    if (idle.length > 0) return idle.map(({ owner }) => `${owner} (no standby took over)`);
    if (node.model.server !== "nucleon") return [];

    const routers = await this.awaitNone(routersWithoutHa, SERVER_WAIT_MS);
    const mayMove = node.peers.some(({ roles }) => roles.includes("dhcp"));
    const networks = routers.length > 0 ? [] : await this.awaitNone(dhcpNetworks, mayMove ? DHCP_WAIT_MS : 0);
    if (networks.length > 0) warnings.push(`DHCP is still served here for ${listSome(networks, MOST_NAMED)}`);
    return routers.map((label) => `${label} (the server did not move it)`);
  }

  /** Waits for the daemon to store a model without this work. The time counts from the last piece that went. */
  private async awaitNone(workOf: (node: Node) => string[], patienceMs: number): Promise<string[]> {
    let work = await this.stored(workOf);
    for (let end = performance.now() + patienceMs; work.length > 0 && performance.now() < end; ) {
      await Bun.sleep(200);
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
    await this.change({ edit: (edit) => setDrained(edit, false) });
  }
}

export class Reclaim extends ChangeCommand {
  static override summary = "Take back the HA routers that prefer this node, so that they are spread evenly again.";
  static override description =
    "The other host goes on routing until this one has taken over. Under Neutron no host is preferred, so nothing moves.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];

  async run(): Promise<void> {
    await this.input(Reclaim);
    const isDue = await this.stored((node) => {
      if (isDrained(node.model))
        throw new NucleonError("in-use", "this host is drained", "Run `nucleon host undrain` first.");
      return haInstances(node).some(
        ({ router }) => router.ha_hosts?.[0] === node.name && notifiedStateOf(node, router) === "standby",
      );
    });
    await this.change({ edit: isDue ? renewClaims : undefined });
  }
}
