import {
  type Cloud,
  type CloudFile,
  type Collection,
  type Config,
  cloudFileOf,
  DeviceOwner,
  deriveId,
  describeProblem,
  emptyCloud,
  hostNameOf,
  type InputDocument,
  indexBy,
  invalidInput,
  isRecord,
  isRouterPort,
  nameOf,
  type Port,
  Problems,
  parseDocuments,
  type Resolution,
  type Resource,
  type ResourceOf,
  type Router,
  resolveCloud,
  singularOf,
  withoutUndefined,
} from "nucleon/internal";
import { chosenDomain } from "../../dhcp/index.ts";
import { parse, UUID } from "../api/attributes.ts";
import type { Context } from "../api/context.ts";
import { ApiError, conflict } from "../api/errors.ts";
import { newStandard, pick, type ResourceType, type View } from "../api/resource.ts";
import { create, tagList } from "../api/routes.ts";
import { addressGroups } from "../resources/address-groups.ts";
import { floatingIps } from "../resources/floating-ips.ts";
import { AgentType } from "../resources/liveness.ts";
import { meteringLabels } from "../resources/metering.ts";
import { networks } from "../resources/networks.ts";
import { pluginsOf } from "../resources/plugins.ts";
import { addPort } from "../resources/port-store.ts";
import { ports } from "../resources/ports.ts";
import { bandwidthLimitRules, dscpMarkingRules, qosPolicies } from "../resources/qos.ts";
import { routers, setRoutes, settleRouter } from "../resources/routers.ts";
import { RESERVED_DHCP_PORT } from "../resources/scheduling.ts";
import { securityGroupRules } from "../resources/security-group-rules.ts";
import { allowAll, hasOnlyFirstRules, securityGroups } from "../resources/security-groups.ts";
import { subnets } from "../resources/subnets.ts";
import type { Standard, Table } from "../storage/tables.ts";

export interface ResolvedFile extends Resolution {
  /** Each resource as it was written, by id, for the fields that mean nothing to a node. */
  written: ReadonlyMap<unknown, View>;
  /** The server's options, with the file's among them. */
  config: Config;
}

type Imported = Collection & Table;

export function resolveFile(
  file: CloudFile,
  documents: readonly InputDocument[],
  config: Config,
  problems: Problems,
): ResolvedFile {
  const options = {
    config,
    host: hostNameOf(config),
    previous: emptyCloud(),
    onMove: "allow",
    rejected: file.rejected,
  } as const;
  const trial = new Problems();
  let resolution = resolveCloud(file.drafts, { ...options, problems: trial });
  // Addresses are set aside for agents only if there is room: a server may well hold a subnet that is full.
  if (trial.errors.length > 0)
    resolution = resolveCloud(file.drafts, { ...options, problems, withoutAgentPorts: true });
  else for (const warning of trial.warnings) problems.warn(warning);
  problems.throwIfAny();
  const entries = documents.flatMap(({ data }) => Object.values(data as object).flat()).filter(isRecord);
  return { ...resolution, config, written: new Map(entries.map((entry) => [entry.id, entry])) };
}

/** Why `import` would refuse a file that `export` has written. */
export function faultsOf(text: string, name: string, config: Config): string[] {
  const problems = new Problems();
  try {
    const documents = parseDocuments(text, name, problems) ?? [];
    resolveFile(cloudFileOf(documents, problems), documents, config, problems);
  } catch (error) {
    if (problems.errors.length === 0) throw error;
  }
  return problems.errors.map(describeProblem);
}

/** A file's ids need not be UUIDs, and the API's must. */
function withUuids(cloud: Cloud): (value: unknown, key?: string) => unknown {
  const odd = new Set(
    Object.entries(cloud).flatMap(([name, list]) =>
      name === "hosts" ? [] : list.map(({ id }) => id).filter((id) => !UUID.test(id)),
    ),
  );
  const convert = (value: unknown, key = ""): unknown => {
    if (Array.isArray(value)) return value.map((item) => convert(item, key));
    if (isRecord(value))
      return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, convert(item, name)]));
    const isReference = /^(id|security_groups|(?!project_id|binding:)\w+_id)$/.test(key);
    return isReference && typeof value === "string" && odd.has(value) ? deriveId("import", value) : value;
  };
  return convert;
}

/** A file may say a thing twice, and a request may not. */
const withoutRepeats = (value: unknown): unknown =>
  Array.isArray(value) ? [...indexBy(value, (item) => JSON.stringify(item)).values()] : value;

function unlessRepeated(error: unknown): undefined {
  if (!(error instanceof ApiError && error.type === "SecurityGroupRuleExists")) throw error;
}

class Importer {
  readonly made: [kind: string, name: string][] = [];
  private readonly convert: (value: unknown) => unknown;
  /** The networks whose DHCP servers the file names. */
  private readonly served: ReadonlySet<string>;

  constructor(
    private readonly context: Context,
    private readonly file: ResolvedFile,
    private readonly project: string,
  ) {
    this.convert = withUuids(file.cloud);
    const servers = file.cloud.ports.filter(
      ({ device_owner, derived }) => device_owner === DeviceOwner.DHCP && !derived,
    );
    this.served = new Set(servers.map((port) => (this.convert(port) as Port).network_id));
  }

  /** Runs `work` for each resource, and turns a refusal into one that says where the resource was written. */
  async each<C extends Imported>(
    collection: C,
    work: (resource: ResourceOf[C], written: View) => Promise<unknown>,
  ): Promise<void> {
    for (const original of this.file.cloud[collection] as ResourceOf[C][]) {
      try {
        await work(this.convert(original) as ResourceOf[C], this.file.written.get(original.id) ?? {});
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        throw invalidInput(this.file.locate(collection, original)([]), error.message, "Nothing was imported.");
      }
    }
  }

  add<C extends Imported>(
    collection: C,
    make: (resource: ResourceOf[C], written: View) => Promise<Standard | undefined>,
  ): Promise<void> {
    const { db, config } = this.context;
    const isServed = pluginsOf(config).some(({ resources }) => resources.some(({ table }) => table === collection));
    return this.each(collection, async (resource, written) => {
      if (!isServed) throw conflict("Conflict", `No plugin of service_plugins serves ${collection}.`);
      if (await db.find(collection, resource.id))
        throw conflict("Conflict", `The server already has ${singularOf(collection)} ${nameOf(resource)}.`);
      const row = await make(resource, written);
      if (!row) return;
      if (row.id !== resource.id)
        throw conflict("Conflict", "Its id starts with the same 11 characters as one that the server has.");
      await db.update<Imported>(collection, row as never, {
        tags: parse(tagList, written.tags, "tags"),
        description: resource.description,
      });
      this.made.push([singularOf(collection), nameOf(resource)]);
    });
  }

  standard({ id, project_id = this.project, description }: Resource): Standard {
    return newStandard(project_id, description, id);
  }

  /** Through the same checks as a request. */
  request(type: ResourceType, resource: Resource, more: View = {}): Promise<Standard> {
    const settable = Object.entries(resource)
      // A file's description may be longer than a request's, so `add` stores it.
      .filter(([name]) => name !== "description" && (type.attributes[name]?.settable ?? "never") !== "never")
      .map(([name, value]) => [name, withoutRepeats(value)]);
    const body = withoutUndefined({
      ...Object.fromEntries(settable),
      project_id: resource.project_id ?? this.project,
      ...more,
    });
    return create(this.context, type, body, { id: resource.id }) as Promise<Standard>;
  }

  /** A file's port without the key has anti-spoofing alone. The API has no such state, so it gets a group that allows all. */
  async openGroup(project_id: string): Promise<string> {
    const { db } = this.context;
    const id = deriveId("security_groups", "allow-all", project_id);
    if (await db.find("security_groups", id)) return id;
    const group = await db.insert("security_groups", {
      ...newStandard(project_id, "For imported ports that named no group", id),
      name: "allow-all",
      stateful: true,
    });
    for (const direction of ["ingress", "egress"] as const) await allowAll(this.context, group, direction);
    this.made.push(["security_group", group.name]);
    return id;
  }

  async port(port: Port, written: View): Promise<Standard | undefined> {
    const { context } = this;
    // Each node's L3 agent asks for its own.
    if (port.device_owner === DeviceOwner.FIP_GATEWAY) return undefined;
    const isDhcp = port.device_owner === DeviceOwner.DHCP;
    // A file has a server on each `dhcp` host, where the exported cloud may have had one in all.
    if (isDhcp && port.derived && this.served.has(port.network_id)) return undefined;
    if (!isDhcp && !isRouterPort(port)) {
      const security_groups =
        port.security_groups ??
        (port.port_security_enabled ? [await this.openGroup(port.project_id ?? this.project)] : []);
      return this.request(ports, port, { security_groups, "binding:profile": written["binding:profile"] });
    }
    const isNobodys = port.device_owner === DeviceOwner.ROUTER_GATEWAY || port.device_owner === DeviceOwner.ROUTER_SNAT;
    const keeper = await (isDhcp
      ? context.db.get("networks", port.network_id)
      : context.db.get("routers", port.device_id));
    return addPort(
      context,
      this.standard({ ...port, project_id: isNobodys ? "" : (port.project_id ?? keeper.project_id) }),
      {
        ...pick(
          port,
          "name",
          "network_id",
          "mac_address",
          "fixed_ips",
          "admin_state_up",
          "device_owner",
          "qos_policy_id",
        ),
        device_id: isDhcp ? RESERVED_DHCP_PORT : port.device_id,
      },
    );
  }

  async finishRouter({ id, host, routes, external_gateway_info: gateway }: Router): Promise<void> {
    const { context } = this;
    const { db } = context;
    const port = await db.first("ports", { device_id: id, device_owner: DeviceOwner.ROUTER_GATEWAY });
    const agent = await db.first("agents", { agent_type: AgentType.L3, host, admin_state_up: true });
    const router = await db.update("routers", await db.get("routers", id), {
      gw_port_id: port?.id,
      enable_snat: gateway?.enable_snat,
      agent_id: agent?.id,
    });
    await setRoutes(context, router, routes);
    await settleRouter(context, router);
  }
}

/** Returns the kind and name of all that it made. Quotas do not apply. */
export async function importCloud(
  server: Context,
  file: ResolvedFile,
  project: string,
): Promise<[kind: string, name: string][]> {
  const { db } = server;
  // The file's options, such as the underlay's MTU, say what its resources may be.
  const context = { ...server, config: file.config };
  // A server stores no options, so a domain that only the file sets goes to its networks.
  const domain = chosenDomain(file.config) === chosenDomain(server.config) ? undefined : chosenDomain(file.config);
  const importer = new Importer(context, file, project);
  await importer.add("qos_policies", async (policy, { shared }) => {
    const row = await importer.request(qosPolicies, policy, { shared, is_default: false });
    for (const { type, ...rule } of policy.rules)
      await create(
        context,
        (type === "dscp_marking" ? dscpMarkingRules : bandwidthLimitRules) as ResourceType,
        withoutUndefined(rule),
        { qos_policy_id: row.id },
      );
    return row;
  });
  await importer.add("address_groups", (group) => importer.request(addressGroups, group));
  await importer.add("security_groups", async (group) => {
    const base = importer.standard(group);
    // A project's default group appears as soon as anyone looks. The file's takes its place, if that loses nothing.
    const present =
      group.name === "default" &&
      (await db.first("security_groups", { project_id: base.project_id, name: group.name }));
    if (present && !(await hasOnlyFirstRules(context, present)))
      throw conflict("Conflict", `Project ${base.project_id} has a default group whose rules would be lost.`);
    if (present) await securityGroups.remove(context, present);
    return db.insert("security_groups", { ...base, ...pick(group, "name", "stateful") });
  });
  await importer.add("security_group_rules", async (rule, written) =>
    importer
      .request(securityGroupRules, rule, {
        // The API keeps these as they were spelled, and clients compare them with what they once sent.
        protocol: rule.protocol && (written.protocol ?? rule.protocol),
        remote_ip_prefix: rule.remote_ip_prefix && (written.remote_ip_prefix ?? rule.remote_ip_prefix),
        project_id: rule.project_id ?? (await db.get("security_groups", rule.security_group_id)).project_id,
      })
      .catch(unlessRepeated),
  );
  await importer.add("networks", (network, { is_default }) =>
    importer.request(networks, network, { is_default, dns_domain: network.dns_domain ?? domain }),
  );
  await importer.add("subnets", (subnet) => importer.request(subnets, subnet));
  await importer.add("routers", (router) =>
    importer.request(routers, router, { routes: [], external_gateway_info: null }),
  );
  await importer.add("ports", (port, written) => importer.port(port, written));
  await importer.each("routers", (router) => importer.finishRouter(router));
  await importer.add("floatingips", (floatingIp) => importer.request(floatingIps, floatingIp));
  await importer.add("metering_labels", (label) => importer.request(meteringLabels, label));
  await importer.add("metering_label_rules", (rule) =>
    db.insert("metering_label_rules", {
      ...importer.standard(rule),
      ...pick(
        rule,
        "metering_label_id",
        "direction",
        "excluded",
        "source_ip_prefix",
        "destination_ip_prefix",
        "remote_ip_prefix",
      ),
    }),
  );
  // Last, so that no imported network takes it up.
  await importer.each("qos_policies", async ({ id }, { is_default }) =>
    qosPolicies.update?.(context, await db.get("qos_policies", id), { is_default: is_default === true }),
  );
  return importer.made;
}
