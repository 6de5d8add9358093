import { ownershipOf, type Row } from "./rows.ts";

export interface BridgeState extends Row {
  name: string;
}

export interface InterfaceState extends Row {
  name: string;
  /** Absent while the switch has not opened the device, or cannot. */
  ofport?: number;
  error?: string;
}

export interface PortState extends Row {
  name: string;
  bridge: string;
  tag?: number;
  /** A bond has several interfaces; this is the first that works. */
  interface: Row;
  interfaces: InterfaceState[];
  /** The names of all of them. */
  members: string[];
  /** The interface's type; empty for a plain device. */
  type: string;
  /** Absent while the switch has not opened the device, or cannot. */
  ofport?: number;
  error?: string;
  /** `external_ids:iface-id`: the Neutron port that the interface stands for. */
  portId?: string;
}

export interface SwitchState {
  bridges: Map<string, BridgeState>;
  ports: Map<string, PortState>;
}

export const emptySwitchState = (): SwitchState => ({ bridges: new Map(), ports: new Map() });

export const bondNameOf = (bridge: string): string => `bond-${bridge}`;

export const isOurBond = (port: PortState): boolean =>
  port.name === bondNameOf(port.bridge) && ownershipOf(port) === "created" && !port.members.includes(port.name);

/** The port that a NIC is in: its own, or a bond. */
export const portOfNic = ({ ports }: SwitchState, nic: string): PortState | undefined =>
  ports.values().find(({ members }) => members.includes(nic));

/** A bridge's controllers as one field, so that they can be compared, recorded and put back like any other. */
export const controllerField = (controllers: readonly Row["fields"][]): string | undefined =>
  controllers.length === 0
    ? undefined
    : JSON.stringify(
        controllers.map(({ target, inactivity_probe, connection_mode }) => ({
          target,
          inactivity_probe,
          connection_mode,
        })),
      );
