// Debian's Neutron and RabbitMQ on a host of the lab. `bin/setup --tests` installs them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ApiClient } from "./api.ts";
import { type Background, DATAPATH, type Lab, type Machine, waitFor } from "./lab.ts";

export type Ini = Record<string, Record<string, string | number | boolean>>;

export const iniText = (...layers: Ini[]): string =>
  layers
    .flatMap((layer) => Object.entries(layer))
    .flatMap(([section, options]) => [`[${section}]`, ...Object.entries(options).map((pair) => pair.join(" = ")), ""])
    .join("\n");

/** A slow machine needs minutes where an idle one needs seconds. */
const TIMEOUT_SECONDS = 280;
const ENVIRONMENT = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", HOME: "/run", LANG: "C.UTF-8" };

async function whileRunning(daemon: Background, what: string, probe: () => unknown): Promise<void> {
  await waitFor(async () => !daemon.running || (await probe()), what, TIMEOUT_SECONDS);
  if (!daemon.running) throw new Error(`gave up waiting for ${what}:\n${(daemon.stdout + daemon.stderr).slice(-4000)}`);
}

const accepts = async (host: Machine, port: number) =>
  (await host.try(["socat", "-u", "/dev/null", `TCP:${host.ip}:${port}`])).status === 0;

/** RabbitMQ. Its files are in the host's memory, and outlive `kill`. */
export class Broker {
  static readonly PASSWORD = "s3cret-of-the-broker";
  private daemon?: Background;

  /** `settings` are further lines of rabbitmq.conf. */
  constructor(
    private readonly lab: Lab,
    readonly host: Machine,
    private readonly settings: string[] = [],
  ) {}

  get url(): string {
    return `rabbit://neutron:${Broker.PASSWORD}@${this.host.ip}:5672/`;
  }

  async start(): Promise<this> {
    const lines = ["default_user = neutron", `default_pass = ${Broker.PASSWORD}`, ...this.settings, ""];
    this.daemon = this.host.spawn(["/usr/lib/rabbitmq/bin/rabbitmq-server"], {
      env: {
        ...ENVIRONMENT,
        RABBITMQ_NODENAME: "rabbit@localhost",
        RABBITMQ_CONFIG_FILE: this.lab.file(`${this.host.name}/rabbitmq.conf`, lines.join("\n")),
        RABBITMQ_ENABLED_PLUGINS_FILE: "/run/rabbitmq-plugins",
        RABBITMQ_MNESIA_BASE: "/run/rabbitmq",
        RABBITMQ_LOG_BASE: "/run/rabbitmq",
        RABBITMQ_PID_FILE: "/run/rabbitmq.pid",
        RABBITMQ_LOGS: "-",
        // Idle schedulers would spin, on cores that the tests need.
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
      },
    });
    await whileRunning(this.daemon, "RabbitMQ", () => this.daemon?.stdout.includes("Server startup complete"));
    return this;
  }

  /** As a crash would. */
  async kill(): Promise<void> {
    await this.host.run(["kill", "-9", readFileSync(this.host.path("/run/rabbitmq.pid"), "utf8").trim()]);
    await this.daemon?.exited;
  }

  rabbitmqctl(...args: string[]): Promise<string> {
    return this.host.run(["/usr/lib/rabbitmq/bin/rabbitmqctl", "-q", "-n", "rabbit@localhost", ...args], {
      env: ENVIRONMENT,
    });
  }
}

export type PythonAgent = "openvswitch" | "dhcp" | "l3" | "metering" | "metadata";
/** Further options of a node, by the agent whose file gets them. */
export type AgentOptions = Partial<Record<PythonAgent, Ini>>;
export type RoutingMode = "legacy" | "dvr" | "dvr_snat" | "dvr_no_external";

export interface Messaging {
  /** Further lines of rabbitmq.conf. */
  broker?: string[];
  /** `[oslo_messaging_rabbit]`, for the server and the nodes. */
  options?: Ini[string];
}

const QUOTAS = ["network", "subnet", "port", "router", "floatingip", "security_group", "security_group_rule"];

/** neutron-server with MariaDB and a broker. It has ML2 with VXLAN, VLAN 100 to 199 and flat on physnet1, and no authentication. */
export class Neutron extends ApiClient {
  static readonly METADATA_SECRET = "s3cret-of-nova";
  readonly broker: Broker;
  server!: Background;

  private constructor(
    private readonly lab: Lab,
    readonly host: Machine,
    private readonly overrides: Ini,
    private readonly messaging: Messaging,
  ) {
    super();
    this.broker = new Broker(lab, host, messaging.broker);
  }

  /** `host` is one of the lab's plain hosts. */
  static async start(lab: Lab, host = "ctl", overrides: Ini = {}, messaging: Messaging = {}): Promise<Neutron> {
    const neutron = new Neutron(lab, lab.on(host), overrides, messaging);
    await Promise.all([neutron.broker.start(), neutron.makeDatabase()]);
    await neutron.startServer();
    return neutron;
  }

  get url(): string {
    return `http://${this.host.ip}:9696`;
  }

  private common(host: Machine): Ini {
    // oslo.log gives privsep's helpers a lock of eventlet's, on which their native threads can hang for good.
    const patch = this.lab.file(
      "python/sitecustomize.py",
      "from oslo_log import log\nsetattr(log, '_fix_eventlet_logging', bool)\n",
    );
    return {
      DEFAULT: {
        host: host.name,
        state_path: "/var/lib/neutron",
        transport_url: this.broker.url,
        auth_strategy: "noauth",
        core_plugin: "ml2",
      },
      agent: { root_helper: `env PYTHONPATH=${join(patch, "..")} PYTHONDONTWRITEBYTECODE=1` },
      oslo_messaging_rabbit: this.messaging.options ?? {},
      oslo_concurrency: { lock_path: "/var/lib/neutron/lock" },
    };
  }

  private get serverConfig(): string {
    const own: Ini = {
      DEFAULT: {
        service_plugins: "router,metering,qos",
        api_paste_config: "/usr/share/neutron-common/api-paste.ini",
        api_workers: 1,
        rpc_workers: 1,
        notify_nova_on_port_status_changes: false,
        notify_nova_on_port_data_changes: false,
      },
      database: { connection: "mysql+pymysql://root@/neutron?unix_socket=/run/mariadb.sock" },
      quotas: Object.fromEntries(QUOTAS.map((name) => [`quota_${name}`, -1])),
      ml2: {
        type_drivers: "vxlan,vlan,flat",
        tenant_network_types: "vxlan",
        mechanism_drivers: "openvswitch,l2population",
        extension_drivers: "port_security,qos",
      },
      ml2_type_vxlan: { vni_ranges: "1001:3000" },
      ml2_type_vlan: { network_vlan_ranges: "physnet1:100:199" },
      ml2_type_flat: { flat_networks: "physnet1" },
    };
    return this.lab.file(`${this.host.name}/neutron.conf`, iniText(this.common(this.host), own, this.overrides));
  }

  private async makeDatabase(): Promise<void> {
    const { host } = this;
    // Labs share /tmp, and a MariaDB that starts deletes every temporary table in its tmpdir, another's too.
    const place = ["--no-defaults", "--datadir=/run/mariadb", "--tmpdir=/run", "--user=root"];
    const socket = "--socket=/run/mariadb.sock";
    const env = ENVIRONMENT;
    await host.run(
      ["mariadb-install-db", ...place, "--skip-name-resolve", "--skip-test-db", "--innodb-log-file-size=16M"],
      { env },
    );
    const daemon = host.spawn(["mariadbd", ...place, socket, "--skip-networking", "--innodb-log-file-size=16M"], {
      env,
    });
    const create = ["mariadb", "--no-defaults", socket, "-e", "CREATE DATABASE neutron CHARACTER SET utf8"];
    await whileRunning(daemon, "MariaDB", async () => (await host.try(create)).status === 0);
    await host.run(["neutron-db-manage", "--config-file", this.serverConfig, "upgrade", "heads"], { env });
  }

  async startServer(): Promise<void> {
    // oslo.messaging's queue manager looks up its process group, which must so be one of this host.
    this.server = this.host.spawn(["setsid", "neutron-server", "--config-file", this.serverConfig], {
      env: ENVIRONMENT,
    });
    await whileRunning(
      this.server,
      "neutron-server",
      async () => (await accepts(this.host, 9696)) && (await this.request("GET", "networks")).status < 500,
    );
  }

  async request(method: string, path: string, body?: unknown) {
    const data = body === undefined ? [] : ["-H", "Content-Type: application/json", "--data-binary", "@-"];
    const argv = [
      "curl",
      "-sSg",
      "--noproxy",
      "*",
      "-w",
      "\n%{http_code}",
      "-X",
      method,
      ...data,
      // Later releases let only a service, such as Nova, bind a port to a second host or set its profile.
      ...(/\/bindings|binding:profile/.test(`${path} ${JSON.stringify(body)}`) ? ["-H", "X-Roles: admin,service"] : []),
      `${this.url}/v2.0/${path}`,
    ];
    const output = await this.host.run(argv, { input: typeof body === "string" ? body : JSON.stringify(body) });
    const text = output.slice(0, -4);
    return { status: Number(output.slice(-3)), body: /^\s*[{[]/.test(text) ? JSON.parse(text) : text };
  }

  openstack(...args: string[]): Promise<string> {
    return this.host.run(["/usr/bin/openstack", "--os-auth-type", "none", "--os-endpoint", this.url, ...args], {
      env: ENVIRONMENT,
    });
  }

  /** Gives a node what an operator would: br-ex on the provider network, and the agents' ini files. */
  async prepareNode(node: Machine, mode: RoutingMode = "legacy", ...overrides: AgentOptions[]): Promise<void> {
    const endpoint = node.info.addresses.find(({ device }) => device === "br-ul")?.cidr.split("/")[0] ?? "";
    const plugging = { interface_driver: "openvswitch" };
    const files: Record<string, Ini[]> = {
      "neutron.conf": [this.common(node), { ovs: { ovsdb_connection: "unix:/run/openvswitch/db.sock" } }],
      "openvswitch_agent.ini": [
        {
          ovs: { datapath_type: DATAPATH, local_ip: endpoint, bridge_mappings: "physnet1:br-ex" },
          agent: {
            tunnel_types: "vxlan",
            l2_population: true,
            arp_responder: true,
            enable_distributed_routing: mode !== "legacy",
            extensions: "qos",
            polling_interval: 1,
          },
          securitygroup: { firewall_driver: "openvswitch" },
        },
      ],
      "dhcp_agent.ini": [{ DEFAULT: plugging }],
      // Each gratuitous ARP holds one of privsep's threads for seconds.
      "l3_agent.ini": [
        {
          DEFAULT: { ...plugging, agent_mode: mode },
          agent: { extensions: "port_forwarding" },
          privsep: { thread_pool_size: 64 },
        },
      ],
      "metadata_agent.ini": [
        { DEFAULT: { nova_metadata_host: this.host.ip, metadata_proxy_shared_secret: Neutron.METADATA_SECRET } },
      ],
      "metering_agent.ini": [
        {
          DEFAULT: { ...plugging, driver: "iptables", measure_interval: 1, report_interval: 2 },
          oslo_messaging_notifications: { driver: "messagingv2" },
        },
      ],
    };
    for (const [agent, options] of overrides.flatMap(Object.entries)) files[`${agent}_agent.ini`].push(options);
    for (const [name, layers] of Object.entries(files)) this.lab.file(`${node.name}/${name}`, iniText(...layers));
    await node.run(
      `ovs-vsctl --may-exist add-br br-ex -- set Bridge br-ex datapath_type=${DATAPATH} -- --may-exist add-port br-ex eth-ex`,
    );
  }

  /** The `--config-file` flags for these agents of a prepared node. */
  configFlags(node: Machine, agents: readonly string[]): string[] {
    const names = ["neutron.conf", ...agents.map((agent) => `${agent === "ovs" ? "openvswitch" : agent}_agent.ini`)];
    return names.flatMap((name) => ["--config-file", join(this.lab.dir, "files", node.name, name)]);
  }

  startPythonAgents(node: Machine, agents: readonly PythonAgent[]): Background[] {
    return agents.map((agent) =>
      node.spawn([`neutron-${agent}-agent`, ...this.configFlags(node, [agent])], { env: ENVIRONMENT }),
    );
  }
}
