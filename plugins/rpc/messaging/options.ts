import { as, type Option, option, type Parser } from "nucleon/internal";
import { parseTransportUrl, type TransportUrl, URL_FORM } from "./url.ts";

export const RABBIT = "oslo_messaging_rabbit";

/** `former` are its earlier names in the same section, or whole keys. */
const rabbit = <T>(
  name: string,
  parse: Parser<T>,
  fallback: string,
  description: string,
  ...former: string[]
): Option<T> =>
  option(`${RABBIT}.${name}`, parse, fallback, description, {
    aliases: former.map((other) => (other.includes(".") ? other : `${RABBIT}.${other}`)),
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
  ping: option("DEFAULT.rpc_ping_enabled", as.boolean, "false", "Answer oslo_rpc_server_ping on every topic."),
  notificationUrl: secretUrl(
    "oslo_messaging_notifications.transport_url",
    "Brokers for notifications, if they differ from DEFAULT.transport_url.",
  ),
  ssl: rabbit("ssl", as.boolean, "false", "Reach the brokers over TLS.", "rabbit_use_ssl"),
  caFile: rabbit(
    "ssl_ca_file",
    file,
    "",
    "The authority that a broker's certificate must come from; by default, one of the system's.",
    "kombu_ssl_ca_certs",
  ),
  certFile: rabbit("ssl_cert_file", file, "", "This node's certificate.", "kombu_ssl_certfile"),
  keyFile: rabbit("ssl_key_file", file, "", "The key of this node's certificate.", "kombu_ssl_keyfile"),
  verifyHost: rabbit(
    "ssl_enforce_hostname_verification",
    as.boolean,
    "true",
    "A broker's certificate must bear the host's name or address as transport_url gives it.",
  ),
  insecure: rabbit("ssl_insecure", as.boolean, "false", "Accept any certificate from a broker."),
  loginMethod: rabbit(
    "rabbit_login_method",
    as.oneOf("PLAIN", "AMQPLAIN", "EXTERNAL"),
    "AMQPLAIN",
    "How to log in.",
    "DEFAULT.rabbit_login_method",
  ),
  compression: rabbit("kombu_compression", as.optional(as.oneOf("gzip")), "", "Compress what is sent: gzip."),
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
  autoDelete: rabbit(
    "amqp_auto_delete",
    as.boolean,
    "false",
    "Topics go with their last listener.",
    "DEFAULT.amqp_auto_delete",
  ),
  mirrored: rabbit("rabbit_ha_queues", as.boolean, "false", "Declare queues as mirrored.", "DEFAULT.rabbit_ha_queues"),
  quorum: rabbit("rabbit_quorum_queue", as.boolean, "false", "Declare topics as quorum queues."),
  transientQuorum: rabbit(
    "rabbit_transient_quorum_queue",
    as.boolean,
    "false",
    "Declare reply queues as quorum queues, and fanout exchanges as durable.",
  ),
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

/** The section's other options. They set up Python's client, and no peer relies on them. */
export const IGNORED_RABBIT_OPTIONS = `
  conn_pool_min_size conn_pool_ttl direct_mandatory_flag enable_cancel_on_failover heartbeat_in_pthread heartbeat_rate
  hostname kombu_failover_strategy kombu_missing_consumer_retry_timeout kombu_reconnect_delay kombu_reconnect_splay
  kombu_reconnect_timeout kombu_ssl_version processname rabbit_qos_prefetch_count rabbit_retry_backoff
  rabbit_retry_interval rabbit_stream_fanout rpc_conn_pool_size ssl_enforce_fips_mode ssl_version use_queue_manager`
  .trim()
  .split(/\s+/);
