// OVN in the comparison: both databases, northd and ovn-controller on the node. A change is one northbound transaction.
import { existsSync } from "node:fs";
import { type Background, type Machine, waitFor } from "../../e2e/support/lab.ts";
import { addTo, Database, insert, namedUuid } from "../packets/dummy-switch.ts";
import { type Addition, gatewayOf, groupOf, networkOf, type Rule, SIDES } from "../packets/tenants.ts";
import type { Contender } from "./contender.ts";

const socketOf = (database: string): string => `/run/ovn/${database}.sock`;
const [NORTH, SOUTH] = ["nb", "sb"].map((database) => `unix:${socketOf(database)}`);
const QUIET = "-vsyslog:off -vconsole:warn";

const CHASSIS = {
  "system-id": "n1",
  "ovn-remote": SOUTH,
  "ovn-encap-type": "geneve",
  "ovn-encap-ip": "198.51.100.11",
  "ovn-bridge-datapath-type": "netdev",
  "ovn-monitor-all": true,
};

/** An ACL as Neutron's OVN driver writes it: a rule allows at priority 1002, over a drop of all IP at 1001. */
function aclOf({ tenant, direction, protocol, port, prefix, fromGroup }: Rule, action: "allow-related" | "drop") {
  const group = groupOf(tenant);
  const source = fromGroup ? `$${group}_ip4` : prefix;
  const terms = [
    `${direction === "ingress" ? "outport" : "inport"} == @${group}`,
    action === "drop" ? "ip" : "ip4",
    protocol === "icmp" ? "icmp4" : protocol,
    port && `${protocol}.dst == ${port}`,
    source && `ip4.src == ${source}`,
  ];
  return {
    direction: direction === "ingress" ? "to-lport" : "from-lport",
    priority: action === "drop" ? 1001 : 1002,
    match: terms.filter(Boolean).join(" && "),
    action,
  };
}

/** Collects a transaction. A new parent is inserted with its children, since finding it by name would cost OVN a search. */
class Transaction {
  readonly operations: object[] = [];
  private readonly parents = new Map<string, Record<string, unknown>>();

  insert(table: string, row: object): string {
    const id = `row${this.operations.length}`;
    this.operations.push(insert(table, id, row));
    return id;
  }

  insertParent(table: string, name: string): void {
    const row = { name };
    this.parents.set(name, row);
    this.insert(table, row);
  }

  link(table: string, name: string, column: string, child: string): void {
    const parent = this.parents.get(name);
    if (!parent) this.operations.push(addTo(table, name, column, [child]));
    else parent[column] = ["set", [...((parent[column] as unknown[][] | undefined)?.[1] ?? []), namedUuid(child)]];
  }
}

function addTenant(change: Transaction, tenant: number): void {
  const [router, group] = [`r${tenant}`, groupOf(tenant)];
  change.insertParent("Logical_Router", router);
  change.insertParent("Port_Group", group);
  for (const direction of ["ingress", "egress"] as const)
    change.link("Port_Group", group, "acls", change.insert("ACL", aclOf({ tenant, direction }, "drop")));
  for (const side of SIDES) {
    const { name, mac, ip } = gatewayOf(tenant, side);
    const routerPort = { name: `lrp-${name}`, mac, networks: `${ip}/24` };
    const peer = { name, type: "router", addresses: "router", options: ["map", [["router-port", routerPort.name]]] };
    change.link("Logical_Router", router, "ports", change.insert("Logical_Router_Port", routerPort));
    change.insertParent("Logical_Switch", networkOf(tenant, side));
    change.link("Logical_Switch", networkOf(tenant, side), "ports", change.insert("Logical_Switch_Port", peer));
  }
}

export class Ovn implements Contender {
  private controller!: Background;

  private constructor(
    private readonly node: Machine,
    private readonly central: Background[],
    private readonly northbound: Database,
  ) {}

  static async start(node: Machine): Promise<Ovn> {
    const central: Background[] = [];
    await node.run("mkdir /run/ovn");
    for (const name of ["nb", "sb"]) {
      await node.run(`ovsdb-tool create /run/ovn/${name}.db /usr/share/ovn/ovn-${name}.ovsschema`);
      central.push(node.spawn(`ovsdb-server /run/ovn/${name}.db --remote=punix:${socketOf(name)} ${QUIET}`));
      await waitFor(() => existsSync(node.path(socketOf(name))), `the database ${name}`);
    }
    central.push(node.spawn(`ovn-northd --ovnnb-db=${NORTH} --ovnsb-db=${SOUTH} ${QUIET}`));
    // ovn-controller needs the rows that northd writes first.
    await node.sh(`ovn-nbctl --db=${NORTH} init; ovn-nbctl --db=${NORTH} --timeout=60 --wait=sb sync`);
    const settings = Object.entries(CHASSIS).map(([key, value]) => `external_ids:${key}=${value}`);
    await node.run(["ovs-vsctl", "set", "Open_vSwitch", ".", ...settings]);
    const ovn = new Ovn(node, central, new Database(node, socketOf("nb"), "OVN_Northbound"));
    ovn.startAgent();
    return ovn;
  }

  get programs(): Background[] {
    return [...this.central, this.controller];
  }

  startAgent(): void {
    this.controller = this.node.spawn(`ovn-controller unix:/run/openvswitch/db.sock --pidfile ${QUIET}`);
  }

  async stopAgent(): Promise<void> {
    await this.node.run("ovn-appctl -t ovn-controller exit --restart");
    await this.controller.exited;
  }

  prepare({ tenants = [], guests = [], rules = [] }: Addition): () => Promise<void> {
    const change = new Transaction();
    for (const tenant of tenants) addTenant(change, tenant);
    for (const { tenant, side, id: name, mac, ip } of guests) {
      const addresses = `${mac} ${ip}`;
      const port = change.insert("Logical_Switch_Port", { name, addresses, port_security: addresses });
      change.link("Logical_Switch", networkOf(tenant, side), "ports", port);
      change.link("Port_Group", groupOf(tenant), "ports", port);
    }
    for (const rule of rules)
      change.link("Port_Group", groupOf(rule.tenant), "acls", change.insert("ACL", aclOf(rule, "allow-related")));
    return () => this.northbound.transact(change.operations);
  }
}
