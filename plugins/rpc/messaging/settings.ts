import { type Config, didYouMean, invalidInput, messageOf, type Option } from "nucleon/internal";
import { IGNORED_RABBIT_OPTIONS, messagingOpt, RABBIT } from "./options.ts";
import type { TransportUrl } from "./url.ts";

export interface QueueKind {
  durable: boolean;
  autoDelete: boolean;
  arguments: Record<string, unknown>;
}

export interface BrokerSettings extends Omit<TransportUrl, "query"> {
  exchange: string;
  timeoutMs: number;
  maxBackoffMs: number;
  heartbeatSeconds: number;
  loginMethod: "PLAIN" | "AMQPLAIN" | "EXTERNAL";
  tls?: { caFile?: string; certFile?: string; keyFile?: string; verifyHost: boolean; insecure: boolean };
  compress: boolean;
  answersPing: boolean;
  /** Of the topics' queues, and of their exchange. */
  topics: QueueKind;
  replies: QueueKind;
  durableFanouts: boolean;
}

const QUORUM = { "x-queue-type": "quorum" };

const aboveZero = (limits: Record<string, number>): Record<string, number> =>
  Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit > 0));

const quorumQueue = (limits: QueueKind["arguments"] = {}): QueueKind => ({
  durable: true,
  autoDelete: false,
  arguments: { ...QUORUM, ...limits },
});

/** What Python's services need on a broker that denies transient queues, and so what they are likely to declare. */
export const withQuorumQueues = (settings: BrokerSettings): BrokerSettings => ({
  ...settings,
  topics: settings.topics.durable ? settings.topics : quorumQueue(),
  replies: quorumQueue(settings.replies.arguments),
  durableFanouts: true,
});

const namesInQuery = ({ key, aliases = [] }: Option): string[] =>
  [key, ...aliases].filter((one) => one.startsWith(`${RABBIT}.`)).map((one) => one.slice(RABBIT.length + 1));

/** Refuses unknown options in the URL, as oslo.messaging does. A misspelt `ssl` would send the password in the clear. */
function refuseUnknownOptions({ query }: TransportUrl, where: string): void {
  const known = [...Object.values(messagingOpt).flatMap(namesInQuery), ...IGNORED_RABBIT_OPTIONS];
  const unknown = [...query.keys()].find((name) => !known.includes(name));
  // It is not quoted, since it may be the end of a password.
  if (unknown !== undefined)
    throw invalidInput(
      where,
      `has a name after its "?" that is no option of [${RABBIT}]`,
      didYouMean(unknown, known) ?? 'In a password, write "?" as %3F.',
    );
}

export function brokerSettings(config: Config, source = messagingOpt.transportUrl): BrokerSettings {
  const url = config.get(source);
  if (!url)
    throw invalidInput(source.key, "is not set", "Name the file that sets it: --config-file /etc/neutron/neutron.conf");
  refuseUnknownOptions(url, config.where(source));
  const get = <T>(one: Option<T>): T => {
    const name = namesInQuery(one).find((known) => url.query.has(known));
    if (name === undefined) return config.get(one);
    try {
      return one.parse(url.query.get(name) as string);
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
  const limits = aboveZero({
    "x-delivery-limit": get(o.deliveryLimit),
    "x-max-in-memory-length": get(o.memoryLength),
    "x-max-in-memory-bytes": get(o.memoryBytes),
  });
  const topics: QueueKind = {
    durable: quorum || get(o.durable),
    autoDelete: get(o.autoDelete),
    arguments: { ...(get(o.mirrored) && { "x-ha-policy": "all" }), ...(quorum && { ...QUORUM, ...limits }) },
  };
  const expiry = aboveZero({ "x-expires": get(o.transientTtl) * 1000 });
  return {
    brokers: url.brokers,
    vhost: url.vhost,
    exchange: get(o.exchange),
    timeoutMs: get(o.responseTimeout) * 1000,
    maxBackoffMs: get(o.longestPause) * 1000,
    // amqplib gives up after two silent intervals.
    heartbeatSeconds: Math.ceil(get(o.heartbeat) / 2),
    loginMethod: get(o.loginMethod),
    tls: get(o.ssl)
      ? {
          caFile: get(o.caFile),
          certFile: get(o.certFile),
          keyFile: get(o.keyFile),
          verifyHost: get(o.verifyHost),
          insecure: get(o.insecure),
        }
      : undefined,
    compress: get(o.compression) !== undefined,
    answersPing: get(o.ping),
    topics,
    // The reply queue is declared first. Transient while the topics' are, it shows at once whether a broker permits that.
    replies:
      get(o.transientQuorum) && topics.durable
        ? quorumQueue(expiry)
        : { durable: false, autoDelete: false, arguments: expiry },
    durableFanouts: get(o.transientQuorum),
  };
}
