import { descriptionFlag, idFlag, type KindView, type NetworkSegment, nameOf } from "nucleon/internal";

export const segmentView: KindView<NetworkSegment> = {
  topic: "segment",
  noun: "segment",
  example: "rack2",
  columns: {
    name: nameOf,
    network: ({ network_id }, node) => nameOf(node.get("networks", network_id)),
    type: ({ network_type }) => network_type,
    physnet: ({ physical_network }) => physical_network,
    segment: ({ segmentation_id }) => segmentation_id,
    subnets: ({ id }, node) => node.where("subnets", "segment_id", id).map(({ cidr }) => cidr),
    hosts: ({ hosts }) => hosts,
    source: ({ source }) => source,
  },
  add: {
    summary: "Add a segment to a flat or VLAN network, or change one.",
    examples: ["rack2 --network racks --physnet rack2 --segment 102"],
    flags: {
      network_id: { name: "network", summary: "Its network.", helpValue: "NAME" },
      physical_network: { name: "physnet", summary: "The physical network of its hosts.", helpValue: "NAME" },
      segmentation_id: { name: "segment", summary: "Its VLAN id.", helpValue: "NUMBER" },
      network_type: {
        name: "type",
        summary: "By default vlan with --segment, and flat without.",
        helpValue: "vlan|flat",
        follows: "segmentation_id",
      },
      id: idFlag,
      description: descriptionFlag,
    },
  },
};
