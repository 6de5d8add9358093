import type { Node, TableNames } from "nucleon/internal";

/**
 * Subroutines on br-int, each with one kind of limit, since a flow can have only one meter. A packet that no flow there
 * matches, or that the meter lets through, goes on.
 */
const QosTable = {
  QOS_FROM_ADDRESS: 41,
  QOS_SENT_PACKETS: 42,
  QOS_SENT_BITS: 43,
  QOS_TO_ADDRESS: 51,
  QOS_RECEIVED_PACKETS: 52,
  QOS_RECEIVED_BITS: 53,
} as const;

export const LIMIT_TABLES = {
  egress: { address: QosTable.QOS_FROM_ADDRESS, packets: QosTable.QOS_SENT_PACKETS, bits: QosTable.QOS_SENT_BITS },
  ingress: {
    address: QosTable.QOS_TO_ADDRESS,
    packets: QosTable.QOS_RECEIVED_PACKETS,
    bits: QosTable.QOS_RECEIVED_BITS,
  },
} as const;

export const tableNames = (node: Node): TableNames[] => [[node.integrationBridge, QosTable]];
