// Turns the flags of `port attach` into an attachment, and refuses what cannot be plugged.
import {
  type Attachment,
  attachments,
  describeWorkload,
  didYouMean,
  type HostView,
  INTERFACE_NAME,
  identityOf,
  invalidInput,
  type Ledger,
  labelOf,
  type Node,
  NucleonError,
  nameOf,
  namespaceOf,
  OWN_NAMESPACE,
  peerOf,
  quote,
  same,
  vifNames,
  type Workload,
} from "nucleon/internal";
import { SUBPORT_OWNER } from "../trunk/index.ts";
import { type FoundPort, foreignDevice } from "./ports.ts";

export interface Wish {
  netns?: string;
  pid?: number;
  tap?: boolean;
  user?: string;
  multiQueue?: boolean;
  ifname?: string;
  addresses?: boolean;
  /** A workload that has the port may lose it. */
  yes?: boolean;
}

/** The name becomes a word of `ip -batch`. */
const NAMESPACE_NAME = /^\w[\w.:@+-]{0,254}$/;

async function uidOf({ exec }: HostView, user: string): Promise<number> {
  if (/^\d{1,9}$/.test(user)) return Number(user);
  const { status, stdout } = await exec.run(["id", "-u", "--", user], { mayFail: true, unprivileged: true });
  if (status !== 0)
    throw new NucleonError("not-found", `there is no user ${quote(user)}`, "Give the user that runs QEMU.");
  return Number(stdout);
}

async function workloadOf(node: Node, host: HostView, { netns, pid, user, multiQueue }: Wish): Promise<Workload> {
  if (pid !== undefined) {
    const identity = await identityOf(host, pid);
    if (identity) return { type: "process", pid, identity };
    throw new NucleonError(
      "not-found",
      `there is no process ${pid}`,
      "Give the pid that the node sees, not the container's own.",
    );
  }
  if (netns === undefined) {
    const uid = user === undefined ? 0 : await uidOf(host, user);
    return { type: "tap", ...(uid > 0 && { uid }), ...(multiQueue && { multi_queue: true }) };
  }
  if (!NAMESPACE_NAME.test(netns))
    throw invalidInput(
      "--netns",
      `${quote(netns)} is not a namespace's name`,
      "Give a name from `ip netns list`, or a process in the namespace with --pid.",
    );
  if (node.facts.namespaces.get(netns)) return { type: "netns", netns };
  throw new NucleonError(
    "not-found",
    `there is no namespace ${quote(netns)}`,
    didYouMean(netns, node.facts.namespaces.keys()) ?? `Make it with \`ip netns add ${netns}\`.`,
  );
}

/** A tenant's network must not reach the node itself, nor one of its routers or DHCP servers. */
async function refuseOwnNamespaces(host: HostView, ledger: Ledger, workload: Workload, inode: string): Promise<void> {
  for (const netns of [OWN_NAMESPACE, ...Object.keys(ledger.section("namespaces"))])
    if ((await host.ip.inodeOf(netns)) === inode)
      throw invalidInput(
        workload.type === "netns" ? "--netns" : "--pid",
        `${describeWorkload(workload)} is ${netns === OWN_NAMESPACE ? "the node's own" : `nucleon's ${netns}`}`,
        "A workload needs a network namespace of its own. A container with host networking has none.",
      );
}

/** Flags that are left out keep the values that the same workload was attached with. */
export async function attachmentFor(
  { node, host, ledger }: { node: Node; host: HostView; ledger: Ledger },
  port: FoundPort,
  wish: Wish,
): Promise<Attachment> {
  const label = labelOf("ports", port);
  if (wish.ifname !== undefined && !INTERFACE_NAME.test(wish.ifname))
    throw invalidInput(
      "--ifname",
      `${quote(wish.ifname)} is not an interface's name`,
      "Use up to 15 letters, digits, dots and dashes.",
    );
  if (port.device_owner === SUBPORT_OWNER)
    throw new NucleonError(
      "in-use",
      `${label} is a subport`,
      "Attach its trunk's parent, and make a VLAN device on that.",
    );
  const foreign = foreignDevice(node, port);
  if (foreign)
    throw new NucleonError(
      "in-use",
      `another program has plugged ${label}, as ${foreign}`,
      `Stop that guest, or run \`ovs-vsctl del-port ${foreign}\`.`,
    );

  const before = attachments.read(node.model)[port.id];
  const kept = before?.type === "tap" ? { user: before.uid?.toString(), multiQueue: before.multi_queue } : {};
  const workload = await workloadOf(node, host, {
    ...wish,
    user: wish.user ?? kept.user,
    multiQueue: wish.multiQueue ?? kept.multiQueue,
  });
  const namespace = await namespaceOf(host, workload);
  if (namespace) await refuseOwnNamespaces(host, ledger, workload, namespace.inode);
  const tap = node.facts.host.links.get(vifNames(port.id).tap);
  const end = namespace && peerOf(tap, await host.ip.read(namespace.netns, "addresses"));
  const isSame =
    workload.type === "tap"
      ? before && same({ ...workload, port: before.port, addresses: before.addresses }, before)
      : end !== undefined && end.name === (wish.ifname ?? end.name);
  if (before && tap && !isSame && !wish.yes)
    throw new NucleonError(
      "needs-confirmation",
      `${label} is attached to ${describeWorkload(before)}${end ? ` as ${end.name}` : ""}, which would lose that interface`,
      `Run \`nucleon port detach ${nameOf(port)}\` first, or run again with --yes.`,
    );
  const earlier = isSame || (before?.type === "netns" && before.netns === wish.netns) ? before : undefined;
  const ifname = wish.ifname ?? earlier?.ifname;
  return {
    port: nameOf(port),
    ...workload,
    ...(ifname && { ifname }),
    addresses: workload.type !== "tap" && (wish.addresses ?? earlier?.addresses ?? true),
  };
}
