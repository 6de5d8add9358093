import { type Collection, descriptionFlag, idFlag, type KindView, type Node, nameOf } from "nucleon/internal";
import { type SubPort, subPortsOf, type Trunk } from "./resources.ts";

const nameIn = (node: Node, collection: Collection, id: string): string => nameOf(node.get(collection, id));

export const trunkView: KindView<Trunk> = {
  topic: "trunk",
  noun: "trunk",
  example: "t1",
  columns: {
    name: nameOf,
    "parent port": ({ port_id }, node) => nameIn(node, "ports", port_id),
    host: ({ port_id }, node) => node.get("ports", port_id)["binding:host_id"],
    subports: (trunk, node) => subPortsOf(node, trunk).length,
    source: ({ source }) => source,
  },
  more: (trunk, node) => ({
    sub_ports: subPortsOf(node, trunk).map(({ port_id, segmentation_type, segmentation_id }) => ({
      port_id,
      segmentation_type,
      segmentation_id,
    })),
  }),
  add: {
    summary: "Make a port the parent of a trunk, or change the trunk.",
    examples: ["t1 --port web1"],
    flags: {
      port_id: { name: "port", summary: "The parent port, which the guest uses untagged.", helpValue: "NAME" },
      description: descriptionFlag,
      id: idFlag,
    },
  },
};

export const subPortView: KindView<SubPort> = {
  topic: "trunk:subport",
  noun: "subport",
  example: "t1 --port web1-db",
  columns: {
    trunk: ({ trunk_id }, node) => nameIn(node, "trunks", trunk_id),
    VLAN: ({ segmentation_id }) => segmentation_id,
    port: ({ port_id }, node) => nameIn(node, "ports", port_id),
    network: ({ port_id }, node) => nameIn(node, "networks", node.get("ports", port_id).network_id),
    source: ({ source }) => source,
  },
  add: {
    summary: "Let a trunk carry a port under a VLAN tag, or change the tag.",
    examples: ["t1 --port web1-db --segmentation-id 7", "t1 --port web1-lan --segmentation-type inherit"],
    argument: { field: "trunk_id", name: "trunk", description: "The trunk's name or id." },
    flags: {
      port_id: { name: "port", summary: "The port to carry.", helpValue: "NAME", key: true },
      segmentation_id: { summary: "The VLAN that the guest tags its frames with.", helpValue: "1-4094" },
      segmentation_type: {
        summary: "With inherit, the tag is the VLAN of the port's network.",
        helpValue: "vlan|inherit",
      },
    },
  },
};
