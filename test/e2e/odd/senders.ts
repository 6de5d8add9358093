// The two ways in. Each takes a tenant's changes one at a time, and keeps those that are accepted.
import { describeNode } from "../../unit/support/cloud.ts";
import type { Client } from "../server/server.ts";
import type { Change } from "./tenants.ts";

export interface Sender {
  has(collection: string, name: string): boolean;
  /** The reason, if it is refused. */
  send(change: Change): Promise<string | undefined>;
}

export interface Tally {
  accepted: number;
  refusals: string[];
}

export async function sendAll(sender: Sender, changes: readonly Change[], tally: Tally): Promise<void> {
  for (const change of changes) {
    const [collection, name] =
      "attach" in change ? ["routers", change.attach] : ["add" in change ? change.add : change.extend, change.name];
    const lacksPort = "attach" in change && change.port && !sender.has("ports", change.port);
    if (sender.has(collection, name) === "add" in change || lacksPort) continue;
    const refusal = await sender.send(change);
    if (refusal === undefined) tally.accepted++;
    else tally.refusals.push(refusal);
  }
}

type Lists = Record<string, Record<string, unknown>[]>;

export const merged = (...clouds: object[]) =>
  clouds.reduce((all, cloud) => {
    const grown = Object.entries(cloud).map(([key, part]) => [
      key,
      Array.isArray(part) ? [...(all[key] ?? []), ...part] : part,
    ]);
    return Object.assign(all, Object.fromEntries(grown));
  }, {});

/** Judges in this process, as `apply` would: a run of the binary for each change would take too long. */
export class FileSender implements Sender {
  cloud: Lists = {};
  /** The last file that was refused. */
  refused: object | undefined;

  constructor(
    readonly site: object,
    private readonly project_id: string,
  ) {}

  has(collection: string, name: string): boolean {
    return this.cloud[collection]?.some((one) => one.name === name) ?? false;
  }

  private edited(change: Change): Lists {
    const edit = (collection: string, name: string, fields: (held) => object): Lists => ({
      ...this.cloud,
      [collection]: this.cloud[collection].map((one) => (one.name === name ? { ...one, ...fields(one) } : one)),
    });
    if ("add" in change)
      return merged(this.cloud, {
        [change.add]: [{ name: change.name, project_id: this.project_id, ...change.fields }],
      });
    if ("extend" in change)
      return edit(change.extend, change.name, (held) => ({
        [change.list]: [...(held[change.list] ?? []), ...change.items],
      }));
    if (!change.port)
      return edit("routers", change.attach, ({ interfaces = [] }) => ({ interfaces: [...interfaces, change.subnet] }));
    return edit("ports", change.port, () => ({ device_owner: "network:router_interface", device_id: change.attach }));
  }

  async send(change: Change): Promise<string | undefined> {
    const next = this.edited(change);
    const file = merged(this.site, next);
    const [error] = describeNode(JSON.stringify(file)).errors;
    if (error) this.refused = file;
    else this.cloud = next;
    return error;
  }
}

const PATHS = {
  qos_policies: "qos/policies",
  metering_labels: "metering/metering-labels",
  metering_label_rules: "metering/metering-label-rules",
};
const NAMELESS = ["floatingips", "security_group_rules", "metering_label_rules"];
const REFERENCES = {
  network_id: "networks",
  floating_network_id: "networks",
  subnet_id: "subnets",
  port_id: "ports",
  security_groups: "security_groups",
  security_group_id: "security_groups",
  remote_group_id: "security_groups",
  remote_address_group_id: "address_groups",
  qos_policy_id: "qos_policies",
  metering_label_id: "metering_labels",
};
const ABSENT = "00000000-0000-4000-8000-000000000000";

export class ApiSender implements Sender {
  /** By collection and name. */
  readonly made = new Map<string, { id: string }>();
  project_id = "";

  constructor(private readonly client: Client) {}

  has(collection: string, name: string): boolean {
    return this.made.has(`${collection}/${name}`);
  }

  idOf(collection: string, name: string): string {
    return this.made.get(`${collection}/${name}`)?.id ?? ABSENT;
  }

  private withIds(fields: object): object {
    const replace = (key: string, value: unknown): unknown => {
      const idOf = (name: string): string => this.idOf(REFERENCES[key], name);
      return value && key in REFERENCES ? (Array.isArray(value) ? value.map(idOf) : idOf(value as string)) : value;
    };
    return JSON.parse(JSON.stringify(fields, replace));
  }

  private async carryOut(change: Change): Promise<void> {
    const { client, project_id } = this;
    if ("attach" in change) {
      const path = `routers/${this.idOf("routers", change.attach)}/add_router_interface`;
      return client.api("PUT", path, this.withIds({ subnet_id: change.subnet, port_id: change.port }));
    }
    if ("extend" in change) {
      const { extend, name, list, items } = change;
      const held = this.made.get(`${extend}/${name}`) as { id: string };
      this.made.set(`${extend}/${name}`, await client.update(extend, held.id, { [list]: [...held[list], ...items] }));
      return;
    }
    const { add, name } = change;
    const { rules = [], ...fields } = change.fields;
    const path = PATHS[add] ?? add.replaceAll("_", "-");
    const made = await client.create(path, {
      ...this.withIds(fields),
      project_id,
      ...(!NAMELESS.includes(add) && { name }),
    });
    this.made.set(`${add}/${name}`, made);
    for (const { type, ...rule } of rules as { type: string }[])
      await client.create(`${path}/${made.id}/${type}_rules`, rule);
  }

  async send(change: Change): Promise<string | undefined> {
    try {
      await this.carryOut(change);
      return undefined;
    } catch (error) {
      return (error as Error).message;
    }
  }
}
