import { blamed, oneOf } from "../engine/blame.ts";
import { releasedKeys } from "../engine/compared.ts";
import { type PlanContext, READS_AT_ONCE, type Step } from "../engine/plan.ts";
import { NucleonError } from "../errors.ts";
import { type Change, change } from "../model/change.ts";
import { indexBy, mapLimited, unique } from "../util/collections.ts";
import { deviceOf, HOST_LINKS, hostSettingsToCompare, type Settings } from "./host-scope.ts";
import { BatchError } from "./ip-lib.ts";
import type { Announcement, LinkObject, SysctlObject } from "./objects.ts";
import { idIn, planContents } from "./plan-contents.ts";
import {
  canKeep,
  creationCommand,
  deletionCommands,
  initialState,
  linkId,
  planLinkSettings,
  type StateOf,
  without,
} from "./plan-links.ts";
import { afterVrrp, announceAfterVrrp, planOwnContents, planVirtualContents } from "./plan-vrrp.ts";
import { emptyNetState, type NetState } from "./state.ts";

/** Inside a namespace of ours, links with Neutron's prefixes are ours too. */
const OUR_LINKS = /^(tap|ns-|qr-|qg-|sg-|fg-|rfp-|fpr-|ha-)/;

/** A host link that we created, or the original state of one that we adopted. */
type LinkRecord = { made: true } | { made: false; up: boolean; master?: string };

type Netns = string | undefined;

/** Attributes a failed `ip -batch` to the links that it refused. A veth fails together with its peer. */
const blameLinks =
  (links: readonly LinkObject[]) =>
  (error: unknown): never => {
    if (!(error instanceof BatchError)) throw error;
    const names = new Set(error.refused.map((command) => /^link (?:add name|set dev) (\S+)/.exec(command)?.[1]));
    throw blamed(error, oneOf(links.filter(({ name }) => names.has(name))));
  };

/** Plans namespaces and everything that `ip` and sysctl can set, for the host and each namespace in scope. */
class KernelPlan {
  private readonly steps: Step[] = [];
  private readonly states = new Map<Netns, NetState>();
  private readonly stateOf: StateOf = (netns) => this.states.get(netns) ?? emptyNetState();
  /** Links to create, or to recreate where a wrong one has the name. */
  private readonly toCreate = new Set<LinkObject>();
  private readonly announcements = new Map<string, Announcement[]>();
  private readonly netnsInScope: Netns[];
  private readonly onHost: Settings;

  constructor(private readonly context: PlanContext) {
    this.netnsInScope = [undefined, ...context.scope.namespaces];
    this.onHost = hostSettingsToCompare(context);
  }

  private settingsIn(netns: Netns): Settings {
    const { desired } = this.context;
    if (netns === undefined) return this.onHost;
    return { links: desired.inside(netns, "link"), sysctls: desired.inside(netns, "sysctl") };
  }

  async plan(): Promise<Step[]> {
    const { host, facts } = this.context;
    this.states.set(undefined, this.context.facts.host);
    const present = [...this.context.scope.namespaces].filter((netns) => facts.namespaces.get(netns));
    await mapLimited(present, READS_AT_ONCE, async (netns) => this.states.set(netns, await host.ip.read(netns)));

    const examined = new Set(this.netnsInScope);
    for (const link of this.netnsInScope.flatMap((name) => this.settingsIn(name).links)) {
      // Skip a veth whose peer is in a namespace out of scope, which has not changed.
      if (examined.has(link.peer?.netns) && !canKeep(link, this.stateOf)) this.toCreate.add(link);
    }
    this.planNamespaces();
    this.planLinkCreation();
    await mapLimited(this.netnsInScope, READS_AT_ONCE, (name) => this.planInside(name));
    this.planPruning();
    if (this.announcements.size > 0)
      this.steps.push({
        phase: "announce",
        changes: [],
        run: async (failed) => host.ip.announce(new Map([...this.announcements].filter(([netns]) => !failed?.(netns)))),
      });
    return this.steps;
  }

  private batchStep(phase: Step["phase"], netns: Netns, changes: Change[], commands: string[]): void {
    if (commands.length > 0)
      this.steps.push({ phase, netns, changes, needs: ["ip"], run: () => this.context.host.ip.batch(netns, commands) });
  }

  private planNamespaces(): void {
    const { scope, facts, notes } = this.context;
    const missing = [...scope.namespaces].filter((netns) => !facts.namespaces.get(netns));
    for (const netns of missing) notes.newNamespaces.add(netns);
    this.batchStep(
      "namespaces",
      undefined,
      missing.map((netns) => change("namespace", netns, undefined, netns)),
      missing.flatMap((netns) => [
        ...(facts.namespaces.has(netns) ? [`netns del ${netns}`] : []),
        `netns add ${netns}`,
      ]),
    );
  }

  private planLinkCreation(): void {
    const { host, notes } = this.context;
    const links = [...this.toCreate];
    if (links.length === 0) return;
    const byId = indexBy(links, linkId);
    const leaders = links.filter((link) => !link.peer || linkId(link) < linkId(link.peer));
    for (const link of links) if (link.netns === undefined) notes.remadeLinks.add(link.name);
    const conflicting = links.filter(({ netns, name }) => this.stateOf(netns).links.has(name));

    this.steps.push({
      phase: "links",
      askedBy: oneOf(links),
      needs: ["ip"],
      changes: links.map((link) =>
        change(
          "link",
          linkId(link),
          conflicting.includes(link) ? "broken" : undefined,
          link.peer ? `veth to ${linkId(link.peer)}` : link.type,
        ),
      ),
      run: async () => {
        for (const [netns, toReplace] of Map.groupBy(conflicting, (link) => link.netns))
          await this.deleteLinks(
            netns,
            toReplace.map(({ name }) => name),
          );
        await host.ip
          .batch(
            undefined,
            leaders.map((link) => creationCommand(link, link.peer && byId.get(linkId(link.peer)))),
          )
          .catch(blameLinks(leaders));
      },
    });
  }

  /** Rereads the links first, since one disappears with its veth peer or its OVS port. */
  private async deleteLinks(netns: Netns, names: readonly string[]): Promise<void> {
    const { ip } = this.context.host;
    const { links } = await ip.read(netns, "addresses");
    await ip.batch(netns, deletionCommands(names.filter((name) => links.has(name))));
  }

  /** Records a host link in the ledger before it is changed. */
  private recordLink(link: LinkObject): void {
    const records = this.context.ledger.section<LinkRecord>("links");
    const live = this.stateOf(undefined).links.get(link.name);
    if (link.type !== "existing") records[link.name] = { made: true };
    else if (live) records[link.name] ??= { made: false, up: live.up, master: link.master && (live.master ?? "") };
  }

  private async planSysctls(
    netns: Netns,
    hasNewLinks: boolean,
  ): Promise<{ changes: Change[]; settings: SysctlObject[] }> {
    const { host, notes, scope } = this.context;
    const { links, sysctls } = this.settingsIn(netns);
    // Check a veth's sysctls only when its peer's namespace is in scope, so that the work follows the change.
    const unchanged = new Set(
      links.flatMap(({ name, peer }) => (peer?.netns && !scope.namespaces.has(peer.netns) ? name : [])),
    );
    const described = [...indexBy(sysctls, ({ key }) => key).values()].filter(
      ({ key }) => !unchanged.has(deviceOf(key)),
    );
    const live = notes.newNamespaces.has(netns ?? "")
      ? new Map<string, string>()
      : await host.ip.readSysctls(
          netns,
          described.map(({ key }) => key),
        );
    const wanted = described.filter(({ key, value, atLeast }) => !(atLeast && Number(live.get(key)) >= Number(value)));
    const lacking = wanted.find(({ key, module }) => module && live.get(key) === undefined);
    if (lacking && !notes.newNamespaces.has(netns ?? ""))
      throw new NucleonError(
        "host-failed",
        `the kernel has no setting ${lacking.key}`,
        `Load its module: modprobe ${lacking.module}`,
      );
    const recreated = new Set([...this.toCreate].filter((link) => link.netns === netns).map(({ name }) => name));
    const settings = wanted.filter(
      ({ key, value }) =>
        recreated.has(deviceOf(key)) || (live.get(key) === undefined ? hasNewLinks : live.get(key) !== value),
    );
    // The sysctls of a new link or namespace are not reported as changes of their own.
    const changes = settings.flatMap(({ key, value }) =>
      live.get(key) === undefined || live.get(key) === value
        ? []
        : [change("sysctl", idIn(netns, key), live.get(key), value)],
    );
    return { changes, settings };
  }

  private async planInside(netns: Netns): Promise<void> {
    const { host, notes } = this.context;
    const state = this.stateOf(netns);
    const isNew = netns !== undefined && notes.newNamespaces.has(netns);
    const { links } = this.settingsIn(netns);
    const recreated = new Set(links.filter((link) => this.toCreate.has(link)).map(({ name }) => name));
    const changes: Change[] = [];
    const commands: string[] = [];
    const offloading: string[] = [];
    const unset: LinkObject[] = [];

    if (netns !== undefined && !state.links.get("lo")?.up) {
      commands.push("link set dev lo up");
      if (!isNew) changes.push(change("link", idIn(netns, "lo"), "down", "up"));
    }
    for (const link of links) {
      if (netns === undefined) this.recordLink(link);
      const isRecreated = recreated.has(link.name);
      const live = isRecreated ? initialState(link) : state.links.get(link.name);
      if (!live) continue;
      const settings = planLinkSettings(link, live);
      commands.push(...settings.commands);
      if (settings.commands.length > 0) unset.push(link);
      if (!isRecreated) changes.push(...settings.changes);
      if (link.softwareChecksums && (isRecreated || (await host.ip.offloadsChecksums(netns, link.name)))) {
        offloading.push(link.name);
        if (!isRecreated)
          changes.push(change("link", linkId(link), "tx checksum offload on", "tx checksum offload off"));
      }
    }

    const sysctls = await this.planSysctls(netns, isNew || recreated.size > 0);
    changes.push(...sysctls.changes);
    if (netns !== undefined) this.planContentsOf(netns, links, recreated, changes, commands);
    const isOnlyNew = isNew && links.every(({ type }) => type !== "existing");
    if (commands.length + offloading.length + sysctls.settings.length === 0) return;
    this.steps.push({
      // Configure new links before they are plugged in, since ovs-vswitchd reconfigures itself on every link change.
      phase: netns === undefined || isOnlyNew ? "ready links" : "addresses",
      netns,
      changes,
      askedBy: oneOf([...unset, ...sysctls.settings]),
      needs: ["ip"],
      run: async () => {
        await host.ip.writeSysctls(netns, sysctls.settings);
        for (const name of offloading) await host.ip.stopChecksumOffload(netns, name);
        const batch = host.ip.batch(netns, commands);
        await (netns === undefined ? batch.catch(blameLinks(unset)) : batch);
      },
    });
  }

  private planContentsOf(
    netns: string,
    links: readonly LinkObject[],
    recreated: ReadonlySet<string>,
    changes: Change[],
    commands: string[],
  ): void {
    const { host, desired } = this.context;
    const state = this.stateOf(netns);
    const names = new Set(links.map(({ name }) => name));
    const stale = [...state.links.keys()].filter((name) => OUR_LINKS.test(name) && !names.has(name));
    // Addresses and routes on a stale link are removed here, since the link itself is deleted only at the end.
    const wanted = {
      addresses: desired.inside(netns, "address"),
      routes: desired.inside(netns, "route"),
      rules: desired.inside(netns, "rule"),
      neighbours: desired.inside(netns, "neighbour"),
    };
    const live = without(state, recreated);
    const [vrrp] = desired.inside(netns, "virtual-router");
    const leavesVrrp = !vrrp && stale.some((name) => name.startsWith("ha-"));
    const plan = vrrp
      ? planOwnContents(vrrp, wanted, live, commands.length > 0)
      : planContents(netns, wanted, leavesVrrp ? afterVrrp(wanted, live) : live, commands.length > 0 || leavesVrrp);
    if (vrrp) this.steps.push(...planVirtualContents(host.ip, vrrp, wanted, live));
    if (leavesVrrp) this.steps.push(announceAfterVrrp(host.ip, netns, wanted));
    changes.push(...plan.changes);
    commands.push(...plan.commands);

    if (plan.announcements.length > 0) this.announcements.set(netns, plan.announcements);
    if (stale.length > 0) {
      this.steps.push({
        phase: "prune inside",
        netns,
        changes: stale.map((name) => change("link", idIn(netns, name), name)),
        run: () => this.deleteLinks(netns, stale),
      });
    }
  }

  private planPruning(): void {
    const { host, desired, delta, ledger, facts } = this.context;
    const records = ledger.section<LinkRecord>("links");
    const { links } = this.stateOf(undefined);
    const released = releasedKeys(this.context, HOST_LINKS, records).map(
      (name) => [name, records[name] as LinkRecord] as const,
    );
    const toDelete = released.filter(([name, record]) => record.made && links.has(name)).map(([name]) => name);
    const restoring = released.flatMap(([name, record]) => {
      const live = links.get(name);
      if (record.made || !live) return [];
      const master =
        record.master === undefined || record.master === (live.master ?? "")
          ? []
          : [record.master ? `master ${record.master}` : "nomaster"];
      const settings = [...master, ...(record.up === live.up ? [] : [record.up ? "up" : "down"])].join(" ");
      return settings ? [{ name, settings }] : [];
    });

    const namespaces = ledger.section<string>("namespaces");
    const suspects = delta ? unique(delta.removed("namespace").map(({ netns }) => netns)) : Object.keys(namespaces);
    const orphaned = suspects.filter((netns) => netns in namespaces && !desired.hasNamespace(netns));
    const existing = orphaned.filter((netns) => facts.namespaces.has(netns));
    if (released.length + orphaned.length === 0) return;
    this.steps.push({
      phase: "prune",
      changes: [
        ...restoring.map(({ name, settings }) => change("link", name, "in use", settings)),
        ...toDelete.map((name) => change("link", name, name)),
        ...existing.map((netns) => change("namespace", netns, netns)),
      ],
      run: async () => {
        // Reread the links: an OVS internal port's device has gone with its port.
        const left = restoring.length > 0 ? (await host.ip.read(undefined, "addresses")).links : links;
        await host.ip.batch(
          undefined,
          restoring
            .filter(({ name }) => left.has(name))
            .map(({ name, settings }) => `link set dev ${name} ${settings}`),
        );
        // Delete the links first. Deleting a namespace removes them asynchronously, which the next run could race with.
        await this.deleteLinks(undefined, toDelete);
        await host.ip.batch(
          undefined,
          existing.map((netns) => `netns del ${netns}`),
        );
        for (const [name] of released) delete records[name];
        for (const netns of orphaned) delete namespaces[netns];
      },
    });
  }
}

export const planKernel = (context: PlanContext): Promise<Step[]> => new KernelPlan(context).plan();
