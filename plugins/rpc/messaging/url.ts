export interface Broker {
  hostname: string;
  port: number;
  username: string;
  password: string;
}

export interface TransportUrl {
  brokers: Broker[];
  vhost: string;
  /** Options of `[oslo_messaging_rabbit]`, which win over the section's. */
  query: Map<string, string>;
}

export const URL_FORM = "rabbit://USER:PASSWORD@HOST:PORT[,USER:PASSWORD@HOST:PORT...]/VHOST";

/** With TLS too, as in oslo.messaging. */
const DEFAULT_PORT = 5672;

const URL_PARTS = /^(?:rabbit|kombu|kombu\+(?:py)?amqp):\/\/([^/?#]*)(?:\/([^?#]*))?(?:\?([^#]*))?(?:#.*)?$/i;
const BROKER_PARTS = /^(?:([^:]*)(?::(.*))?@)?(?:\[([0-9a-f:.]+(?:%[\w.-]+)?)\]|([\w.-]*))(?::(\d{0,5}))?$/i;

/** A percent sign that starts no escape is itself, as in Python. */
const unescaped = (text: string): string =>
  text.replace(/(%[0-9a-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll("%", ""), "hex").toString());

const malformed = (): Error => new Error(`it is not of the form ${URL_FORM}`);

function parseBroker(entry: string): Broker {
  const [whole, username = "", password = "", bracketed, plain, port] = BROKER_PARTS.exec(entry) ?? [];
  if (whole === undefined || Number(port) > 65535) throw malformed();
  return {
    hostname: bracketed || plain || "localhost",
    port: Number(port) || DEFAULT_PORT,
    username: unescaped(username) || "guest",
    password: unescaped(password) || "guest",
  };
}

/** Whatever is left out has oslo.messaging's default. The errors never quote the text. */
export function parseTransportUrl(text: string): TransportUrl {
  const [, hosts, path = "", query] = URL_PARTS.exec(text.trim()) ?? [];
  if (hosts === undefined) throw malformed();
  const entries = hosts.split(",").filter(Boolean);
  return {
    brokers: (entries.length > 0 ? entries : [""]).map(parseBroker),
    vhost: unescaped(path) || "/",
    query: new Map([...new URLSearchParams(query)].filter(([, value]) => value !== "")),
  };
}

/** A broker's host and port, without its credentials. */
export const brokerName = ({ hostname, port }: Broker): string =>
  `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port}`;
