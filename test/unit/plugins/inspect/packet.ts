import type { Packet } from "../../../../plugins/inspect/trace/packet.ts";

export const PACKET: Packet = {
  protocol: "tcp",
  src: "10.0.1.10",
  dst: "10.0.2.10",
  srcPort: 49152,
  dstPort: 80,
  ttl: 64,
  srcMac: "fa:16:3e:00:01:10",
  dstMac: "fa:16:3e:00:02:10",
};
