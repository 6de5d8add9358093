// What QEMU and libvirt must be told of a port. Under the userspace datapath a guest may offload nothing, since that
// completes no checksums and cuts no segments.
import { type Attachment, type Node, vifNames } from "nucleon/internal";
import type { FoundPort } from "./ports.ts";

type Nic = Pick<FoundPort, "id" | "mac_address" | "mtu">;

const QUEUES = 4;

const offloads = (node: Node): boolean => node.datapathType === "system";

const queuesOf = (attachment: Attachment | undefined): number | undefined =>
  attachment?.type === "tap" && attachment.multi_queue ? QUEUES : undefined;

export function qemuArguments(node: Node, { id, mac_address, mtu }: Nic, attachment: Attachment): string[] {
  const { tap } = vifNames(id);
  const queues = queuesOf(attachment);
  const netdev = ["tap", `id=${tap}`, `ifname=${tap}`, "script=no", "downscript=no"];
  const device = ["virtio-net-pci", `netdev=${tap}`, `mac=${mac_address}`, `host_mtu=${mtu}`];
  if (!offloads(node)) netdev.push("vnet_hdr=off");
  if (queues) {
    netdev.push(`queues=${queues}`);
    device.push("mq=on", `vectors=${2 * queues + 2}`);
  }
  return ["-netdev", netdev.join(","), "-device", device.join(",")];
}

type Attributes = Record<string, string | number | undefined>;

function element(name: string, attributes: Attributes, children: readonly string[] = []): string {
  const pairs = Object.entries(attributes).flatMap(([key, value]) =>
    value === undefined ? [] : ` ${key}='${Bun.escapeHTML(value)}'`,
  );
  const start = `<${name}${pairs.join("")}`;
  if (children.length === 0) return `${start}/>`;
  return [`${start}>`, ...children.map((child) => child.replace(/^/gm, "  ")), `</${name}>`].join("\n");
}

const turnedOff = (...names: string[]): Attributes => Object.fromEntries(names.map((name) => [name, "off"]));

/** With an attachment libvirt opens its tap. Without one it makes a tap, and plugs that into the switch itself. */
export function interfaceXml(node: Node, { id, mac_address, mtu }: Nic, attachment: Attachment | undefined): string {
  const queues = queuesOf(attachment);
  const withoutOffloads = offloads(node)
    ? []
    : [
        element("host", turnedOff("csum", "gso", "tso4", "tso6", "ecn", "ufo")),
        element("guest", turnedOff("csum", "tso4", "tso6", "ecn", "ufo")),
      ];
  const plugged = [
    element("source", { bridge: node.bridgeFor(id) }),
    element("virtualport", { type: "openvswitch" }, [element("parameters", { interfaceid: id })]),
  ];
  return element("interface", { type: attachment ? "ethernet" : "bridge" }, [
    element("mac", { address: mac_address }),
    ...(attachment ? [] : plugged),
    element("target", { dev: vifNames(id).tap, managed: attachment && "no" }),
    element("model", { type: "virtio" }),
    ...(queues || withoutOffloads.length > 0 ? [element("driver", { queues }, withoutOffloads)] : []),
    element("mtu", { size: mtu }),
  ]);
}
