import { Args, Flags } from "@oclif/core";
import {
  anyAddress,
  familyOf,
  hasControlCharacter,
  invalidInput,
  isUnicastMac,
  mapLimited,
  parseIp,
  parseMac,
  parsePrefixed,
  quote,
  repeatable,
  table,
} from "nucleon/internal";
import type { Lab } from "../lab.ts";
import { LabCommand } from "../lab-command.ts";
import { takeLease } from "../lease.ts";
import { bareMachine, GUEST_DEVICE, isLabName, type Machine, NAME_RULE, requireOn, tapOf } from "../machine.ts";

export const guestArg = { guest: Args.string({ description: "A guest's name.", required: true, ignoreStdin: true }) };

function parsed(flag: string, text: string, parse: (text: string) => string | undefined, example: string): string {
  const value = parse(text);
  if (value === undefined) throw invalidInput(flag, `${quote(text)} is not valid`, `For example: ${flag} ${example}`);
  return value;
}

function unicastMac(text: string): string | undefined {
  const mac = parseMac(text);
  return mac && isUnicastMac(mac) ? mac : undefined;
}

interface GuestFlags {
  "port-id"?: string;
  mac?: string;
  mtu?: number;
  bridge?: string;
  vlan?: number;
  ip?: string[];
  gateway?: string[];
}

const DEFAULT_MTU = 1400;

function newGuest(lab: Lab, name: string, flags: GuestFlags): Machine {
  const { "port-id": id = name, mtu = DEFAULT_MTU, bridge, vlan } = flags;
  if (bridge !== undefined) parsed("--bridge", bridge, (text) => /^tbr-[\w-]{1,11}$/.exec(text)?.[0], "tbr-6d1b2c3a-4");
  if (!isLabName(name)) throw invalidInput("", `${quote(name)} cannot be a guest's name`, NAME_RULE);
  if (id === "" || hasControlCharacter(id)) throw invalidInput("--port-id", `${quote(id)} is not a port's id or name`);
  if (flags.mac === undefined)
    throw invalidInput("--mac", `is needed, since ${name} is a new guest`, "`nucleon port show` gives the port's MAC.");
  const conflicting = lab.folder.machines().find(({ port }) => port?.tap === tapOf(id));
  if (conflicting)
    throw invalidInput(
      "--port-id",
      `guest ${conflicting.name} already has the tap ${tapOf(id)}`,
      "Move that guest instead.",
    );
  const addresses = (flags.ip ?? []).map((text) => parsed("--ip", text, parsePrefixed, "10.0.1.10/24"));
  const gateways = (flags.gateway ?? []).map((text) => parsed("--gateway", text, parseIp, "10.0.1.1"));
  const mac = parsed("--mac", flags.mac, unicastMac, "fa:16:3e:00:01:10");
  return {
    ...bareMachine(name, "guest"),
    addresses: addresses.map((cidr) => ({ device: GUEST_DEVICE, cidr })),
    routes: gateways.map((nexthop) => ({ device: GUEST_DEVICE, destination: anyAddress(familyOf(nexthop)), nexthop })),
    port: { id, mac, mtu, tap: tapOf(id), addresses, dhcp: addresses.length === 0, bridge, vlan },
  };
}

export class Plug extends LabCommand {
  static override summary = "Plug a new guest into a node, or move one there.";
  static override description =
    "A guest that moves keeps its addresses and connections. This does a hypervisor's part only: the node passes nothing for the guest until its port is bound there.";
  static override examples = [
    "<%= config.bin %> lab plug web1 --node n2",
    "<%= config.bin %> lab plug web3 --node n1 --mac fa:16:3e:00:01:12",
    "<%= config.bin %> lab plug web1-db --node web1 --vlan 7 --mac fa:16:3e:00:02:12",
  ];
  static override args = guestArg;
  static override flags = {
    node: Flags.string({
      summary: "The node to plug it into or, for a subport, the guest that is its trunk's parent.",
      helpValue: "NAME",
      required: true,
    }),
    bridge: Flags.string({ summary: "A new guest's trunk bridge.", helpValue: "NAME", exclusive: ["vlan"] }),
    vlan: Flags.integer({ summary: "Make the new guest a subport with this tag.", helpValue: "ID", min: 1, max: 4094 }),
    "port-id": Flags.string({
      summary: "A new guest's port, by id or name; by default the guest's name.",
      helpValue: "ID",
    }),
    mac: Flags.string({ summary: "A new guest's MAC address.", helpValue: "MAC" }),
    mtu: Flags.integer({
      summary: `A new guest's MTU; by default ${DEFAULT_MTU}.`,
      helpValue: "BYTES",
      min: 68,
      max: 65535,
    }),
    ip: repeatable("A new guest's static address.", "CIDR"),
    gateway: repeatable("A new guest's default gateway.", "IP"),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Plug);
    const lab = this.open(flags.lab);
    const known = lab.folder.find(args.guest);
    const isKnown = known !== undefined;
    const node = requireOn(lab.folder.get(flags.node, (known?.port ?? flags).vlan ? "guest" : "node"));
    const given = (["port-id", "mac", "mtu", "ip", "gateway", "bridge", "vlan"] as const).find(
      (name) => flags[name] !== undefined,
    );
    if (isKnown && given)
      throw invalidInput(`--${given}`, `is for a new guest, and ${args.guest} exists`, "Leave it out.");
    if (!isKnown) await lab.startGuest(newGuest(lab, args.guest, flags));
    await lab.move(lab.folder.get(args.guest, "guest"), node);
    this.showLab(lab, `${args.guest} is plugged into ${node.name}.`);
  }
}

export class Unplug extends LabCommand {
  static override summary = "Take a guest out of its node. It keeps running.";
  static override examples = ["<%= config.bin %> lab unplug web1"];
  static override args = guestArg;

  async run(): Promise<void> {
    const { args, flags } = await this.input(Unplug);
    const lab = this.open(flags.lab);
    await lab.move(lab.folder.get(args.guest, "guest"), undefined);
    this.showLab(lab, `${args.guest} is unplugged.`);
  }
}

/** Whether a guest is plugged into a node that is on: itself, or by its trunk's parent. */
function isConnected(lab: Lab, { port }: Machine): boolean {
  const holder = port?.node ? lab.folder.get(port.node) : undefined;
  return holder !== undefined && (holder.kind === "guest" ? isConnected(lab, holder) : !holder.off);
}

export class Lease extends LabCommand {
  static override summary = "Have guests ask for a DHCPv4 lease, and configure them with it.";
  static override examples = ["<%= config.bin %> lab lease", "<%= config.bin %> lab lease web1 db1 --json"];
  static override strict = false;
  static override args = {
    guest: Args.string({
      description: "Guests; by default all that are plugged into a subnet with DHCP, on a node that is on.",
      ignoreStdin: true,
    }),
  };
  static override flags = {
    timeout: Flags.integer({
      summary: "How long to keep asking.",
      helpValue: "SECONDS",
      default: 20,
      min: 1,
      max: 3600,
    }),
  };

  async run(): Promise<void> {
    const { flags, argv } = await this.input(Lease);
    const lab = this.open(flags.lab);
    lab.folder.requireUp();
    const guests =
      argv.length > 0
        ? [...new Set(argv)].map((name) => lab.folder.get(name, "guest"))
        : lab.folder.machines().filter((guest) => guest.port?.dhcp && isConnected(lab, guest));
    for (const { port } of guests) if (port?.node) requireOn(lab.folder.get(port.node));
    const leases = await mapLimited(guests, 16, async (guest) => ({
      guest: guest.name,
      ...(await takeLease(lab, guest, flags.timeout)),
    }));
    const rows = leases.map((one) => [one.guest, `${one.address}/${one.prefix}`, one.gateway, one.dns, one.mtu]);
    this.show({ leases }, () => table(["guest", "address", "gateway", "dns", "mtu"], rows));
  }
}
