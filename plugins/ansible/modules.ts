import { allKinds, type KindView, keyFlagsOf, NucleonError, type ResourceKind } from "nucleon/internal";

/** A module of the collection. Its options and its page come from the command. */
export interface ModuleSpec {
  /** The command's id. */
  command: string;
  /** What `state: absent` runs: another command, or this one with a switch. */
  absent?: { command: string; flag?: string };
  /** The command whose answer joins the result, and the key that it gives. */
  returns?: { command: string; key: string };
  /** The flags that, with the argument, tell which resource is meant. */
  keyFlags?: string[];
}

const resource = (topic: string, key: string): ModuleSpec => ({
  command: `${topic}:add`,
  absent: { command: `${topic}:remove` },
  returns: { command: `${topic}:show`, key },
});

const FIXED_MODULES: Readonly<Record<string, ModuleSpec>> = {
  apply: { command: "apply" },
  bridges: { command: "br:setup" },
  dvr: { command: "dvr:flows", absent: { command: "dvr:flows", flag: "off" } },
  host: resource("host", "host"),
  drain: { command: "host:drain", absent: { command: "host:undrain" } },
  network: resource("net", "network"),
  segment: resource("segment", "segment"),
  subnet: resource("subnet", "subnet"),
  port: resource("port", "port"),
  attachment: { command: "port:attach", absent: { command: "port:detach" } },
  dhcp: { command: "dhcp:sync" },
  l3: { command: "l3:sync" },
  router: resource("l3:router", "router"),
  route: { command: "l3:route:add", absent: { command: "l3:route:remove" } },
  floating_ip: resource("l3:fip", "floatingip"),
  iptables: { command: "iptables:apply", absent: { command: "iptables:remove" } },
  confirm: { command: "confirm" },
  rollback: { command: "rollback" },
  teardown: { command: "teardown" },
};

/** The kinds that have `add` and `remove`. Each gets a module and a fact. */
const editableKinds = (): (ResourceKind & { view: KindView })[] =>
  allKinds().flatMap(({ view, ...kind }) => (view?.add ? { ...kind, view } : []));

/** A kind adds to the fixed modules and facts, and never replaces one. */
function withKinds<T>(
  fixed: Readonly<Record<string, T>>,
  added: [string, T][],
  ...reserved: string[]
): Record<string, T> {
  const taken = added.find(([name]) => Object.hasOwn(fixed, name) || reserved.includes(name));
  if (taken)
    throw new NucleonError(
      "bad-plugin",
      `the name ${taken[0]} is already taken in Ansible`,
      "Rename the plugin's kind.",
    );
  return { ...fixed, ...Object.fromEntries(added) };
}

export const modules = (): Record<string, ModuleSpec> =>
  withKinds(
    FIXED_MODULES,
    editableKinds().map(({ singular, view }) => [
      singular,
      { ...resource(view.topic, singular), keyFlags: keyFlagsOf(view) },
    ]),
    FACTS_MODULE,
    BINARY_MODULE,
  );

export const COLLECTION = "nucleon.net";
export const FACTS_MODULE = "facts";
/** The binary itself, which takes the name of a command as one more option. */
export const BINARY_MODULE = "nucleon";

const FIXED_FACTS = {
  status: "status",
  options: "options",
  bridges: "br:list",
  hosts: "host:list",
  networks: "net:list",
  segments: "segment:list",
  subnets: "subnet:list",
  ports: "port:list",
  routers: "l3:router:list",
  floatingips: "l3:fip:list",
  leases: "dhcp:leases",
  rule_sets: "iptables:show",
};

/** The commands behind the facts, by the key under which their answers appear. */
export const factCommands = (): Record<string, string> =>
  withKinds(
    FIXED_FACTS,
    editableKinds().map(({ collection, view }) => [collection, `${view.topic}:list`]),
    "version",
  );
