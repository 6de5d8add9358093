import { as, type Config, invalidInput, messageOf, type Option, option, type Parser } from "nucleon";

export interface Broker {
  hostname: string;
  port?: number;
  username?: string;
  password?: string;
}

export interface TransportUrl {
  brokers: Broker[];
  vhost: string;
  /** Options of `[oslo_messaging_rabbit]`, which win over the section's. */
  query: URLSearchParams;
}

/** A percent sign that starts no escape is itself, as in Python. */
const unescaped = (text: string): string =>
  text.replace(/(%[0-9a-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll("%", ""), "hex").toString());

const URL_FORM = "rabbit://USER:PASSWORD@HOST:PORT[,USER:PASSWORD@HOST:PORT...]/VHOST";

/** Its errors never quote the text. */
export function parseTransportUrl(text: string): TransportUrl {
  const [, hosts, path = "", query] =
    /^(?:rabbit|kombu):\/\/([^/?]+)(?:\/([^?]*))?(?:\?(.*))?$/.exec(text.trim()) ?? [];
  const brokers = (hosts ?? "").split(",").map((entry): Broker => {
    const [, username, password, bracketed, plain, port] =
      /^(?:([^:]*)(?::(.*))?@)?(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i.exec(entry) ?? [];
    const hostname = bracketed ?? plain;
    if (hostname === undefined || Number(port) > 65535) throw new Error(`it is not of the form ${URL_FORM}`);
    return {
      hostname,
      port: port ? Number(port) : undefined,
      username: username && unescaped(username),
      password: password && unescaped(password),
    };
  });
  return { brokers, vhost: unescaped(path) || "/", query: new URLSearchParams(query) };
}

const rabbit = <T>(
  name: string,
  parse: Parser<T>,
  fallback: string,
  description: string,
  ...former: string[]
): Option<T> =>
  option(`oslo_messaging_rabbit.${name}`, parse, fallback, description, {
    aliases: former.map((other) => `oslo_messaging_rabbit.${other}`),
  });

const secretUrl = (key: string, description: string): Option<TransportUrl | undefined> =>
  option(key, as.optional(parseTransportUrl), "", description, { secret: true, transient: true });

const file = as.optional(as.path);
const count = as.integer(0, 2 ** 31 - 1);

export const messagingOpt = {
  transportUrl: secretUrl("DEFAULT.transport_url", `The message brokers, as ${URL_FORM}.`),
  exchange: option("DEFAULT.control_exchange", as.text, "neutron", "The exchange that carries Neutron's topics."),
  responseTimeout: option("DEFAULT.rpc_response_timeout", as.integer(1, 86400), "60", "Seconds to wait for a reply."),
  longestTimeout: option(
    "DEFAULT.rpc_response_max_timeout",
    as.integer(1, 86400),
    "600",
    "Seconds up to which the wait for a method's reply doubles after each timeout.",
  ),
  notificationUrl: secretUrl(
    "oslo_messaging_notifications.transport_url",
    "Brokers for notifications, if they differ from DEFAULT.transport_url.",
  ),
  ssl: rabbit("ssl", as.boolean, "false", "Reach the brokers over TLS.", "rabbit_use_ssl"),
  caFile: rabbit(
    "ssl_ca_file",
    file,
    "",
    "The authority that a broker's certificate must come from.",
    "kombu_ssl_ca_certs",
  ),
  certFile: rabbit("ssl_cert_file", file, "", "This node's certificate.", "kombu_ssl_certfile"),
  keyFile: rabbit("ssl_key_file", file, "", "The key of this node's certificate.", "kombu_ssl_keyfile"),
  verifyHost: rabbit(
    "ssl_enforce_hostname_verification",
    as.boolean,
    "false",
    "A broker's certificate must bear its name.",
  ),
  loginMethod: rabbit("rabbit_login_method", as.oneOf("PLAIN", "AMQPLAIN", "EXTERNAL"), "AMQPLAIN", "How to log in."),
  heartbeat: rabbit(
    "heartbeat_timeout_threshold",
    as.integer(0, 65535),
    "60",
    "Seconds of silence after which a broker counts as dead; 0 for never.",
  ),
  longestPause: rabbit(
    "rabbit_interval_max",
    as.integer(1, 3600),
    "30",
    "The longest pause between attempts to connect, in seconds.",
  ),
  durable: rabbit(
    "amqp_durable_queues",
    as.boolean,
    "false",
    "Topics outlive a restart of the broker.",
    "rabbit_durable_queues",
  ),
  autoDelete: rabbit("amqp_auto_delete", as.boolean, "false", "Topics go with their last listener."),
  mirrored: rabbit("rabbit_ha_queues", as.boolean, "false", "Declare queues as mirrored."),
  quorum: rabbit("rabbit_quorum_queue", as.boolean, "false", "Declare topics as quorum queues."),
  transientQuorum: rabbit("rabbit_transient_quorum_queue", as.boolean, "false", "Declare fanout exchanges as durable."),
  deliveryLimit: rabbit("rabbit_quorum_delivery_limit", count, "0", "A quorum queue's x-delivery-limit."),
  memoryLength: rabbit(
    "rabbit_quorum_max_memory_length",
    count,
    "0",
    "A quorum queue's x-max-in-memory-length.",
    "rabbit_quroum_max_memory_length",
  ),
  memoryBytes: rabbit(
    "rabbit_quorum_max_memory_bytes",
    count,
    "0",
    "A quorum queue's x-max-in-memory-bytes.",
    "rabbit_quroum_max_memory_bytes",
  ),
  transientTtl: rabbit(
    "rabbit_transient_queues_ttl",
    count,
    "1800",
    "Seconds for which an unused reply queue is kept.",
  ),
};

export interface BrokerSettings extends Omit<TransportUrl, "query"> {
  exchange: string;
  timeoutMs: number;
  longestPauseMs: number;
  heartbeatSeconds: number;
  externalLogin: boolean;
  tls?: { caFile?: string; certFile?: string; keyFile?: string; verifyHost: boolean };
  /** Everyone must declare a topic's exchange and queues alike, or the broker refuses. */
  topics: { durable: boolean; autoDelete: boolean; arguments: Record<string, unknown> };
  durableFanouts: boolean;
  replyQueueTtlMs: number;
}

export function brokerSettings(config: Config, source = messagingOpt.transportUrl): BrokerSettings {
  const url = config.get(source);
  if (!url)
    throw invalidInput(source.key, "is not set", "Name the file that sets it: --config-file /etc/neutron/neutron.conf");
  const get = <T>(one: Option<T>): T => {
    const name = one.key.split(".")[1] as string;
    const given = url.query.get(name);
    try {
      return given === null ? config.get(one) : one.parse(given);
    } catch (error) {
      throw invalidInput(config.where(source), `${name}: ${messageOf(error)}`, one.description);
    }
  };
  const o = messagingOpt;
  const quorum = get(o.quorum);
  if (quorum && get(o.mirrored))
    throw invalidInput(
      config.where(o.quorum),
      "contradicts rabbit_ha_queues",
      "A queue is one or the other; keep one.",
    );
  const limits = {
    "x-delivery-limit": get(o.deliveryLimit),
    "x-max-in-memory-length": get(o.memoryLength),
    "x-max-in-memory-bytes": get(o.memoryBytes),
  };
  return {
    brokers: url.brokers,
    vhost: url.vhost,
    exchange: get(o.exchange),
    timeoutMs: get(o.responseTimeout) * 1000,
    longestPauseMs: get(o.longestPause) * 1000,
    // amqplib gives up after two silent intervals.
    heartbeatSeconds: Math.ceil(get(o.heartbeat) / 2),
    externalLogin: get(o.loginMethod) === "EXTERNAL",
    tls: get(o.ssl)
      ? { caFile: get(o.caFile), certFile: get(o.certFile), keyFile: get(o.keyFile), verifyHost: get(o.verifyHost) }
      : undefined,
    topics: {
      durable: quorum || get(o.durable),
      autoDelete: get(o.autoDelete),
      arguments: {
        ...(get(o.mirrored) && { "x-ha-policy": "all" }),
        ...(quorum && {
          "x-queue-type": "quorum",
          ...Object.fromEntries(Object.entries(limits).filter(([, n]) => n > 0)),
        }),
      },
    },
    durableFanouts: get(o.transientQuorum),
    replyQueueTtlMs: get(o.transientTtl) * 1000,
  };
}
