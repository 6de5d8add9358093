// TCP, TLS and AMQP's handshake. It loads amqplib, and so is loaded on demand.
import { type ConnectionOptions, getCACertificates } from "node:tls";
import amqplib, { type ChannelModel } from "amqplib";
import { invalidInput, readInput } from "nucleon/internal";
// @ts-expect-error: amqplib neither exports nor types this file.
import { Connection } from "../../../node_modules/amqplib/lib/connection.js";
import type { BrokerSettings } from "./settings.ts";
import type { Broker } from "./url.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const LOGIN_REFUSED = 403;

type FrameHandler = (
  error: Error | null,
  frame?: { fields?: { replyCode?: number; replyText?: string } } | null,
) => void;

// amqplib tells why a login was refused, but not a virtual host. `step` reads each frame of the handshake.
const step: (handler: FrameHandler) => void = Connection.prototype.step;
Connection.prototype.step = function (handler: FrameHandler): void {
  step.call(this, (error, frame) => {
    const { replyCode, replyText } = frame?.fields ?? {};
    handler(replyText && replyCode !== LOGIN_REFUSED ? new Error(replyText) : error, frame);
  });
};

function authorities(caFile: string | undefined): string[] {
  // The runtime's default would add those that it was built with, which the system may have ceased to trust.
  if (!caFile) return getCACertificates("system");
  const text = readInput(caFile);
  if (/-----BEGIN (TRUSTED )?CERTIFICATE-----/.test(text)) return [text];
  throw invalidInput(caFile, "holds no certificate", "ssl_ca_file names a file of certificates in PEM.");
}

function tlsOptions({ tls }: BrokerSettings): ConnectionOptions {
  if (!tls) return {};
  const { caFile, certFile, keyFile = certFile, verifyHost, insecure } = tls;
  return {
    ca: authorities(caFile),
    ...(certFile && keyFile && { cert: readInput(certFile), key: readInput(keyFile) }),
    rejectUnauthorized: !insecure,
    ...(!verifyHost && { checkServerIdentity: () => undefined }),
  };
}

export function logIn(broker: Broker, settings: BrokerSettings): Promise<ChannelModel> {
  const { plain, amqplain, external } = amqplib.credentials;
  const credentials = { PLAIN: plain, AMQPLAIN: amqplain, EXTERNAL: external }[settings.loginMethod];
  return amqplib.connect(
    {
      hostname: broker.hostname,
      port: broker.port,
      protocol: settings.tls ? "amqps" : "amqp",
      vhost: encodeURIComponent(settings.vhost),
      heartbeat: settings.heartbeatSeconds,
    },
    {
      noDelay: true,
      keepAlive: true,
      timeout: CONNECT_TIMEOUT_MS,
      clientProperties: { connection_name: `nucleon:${process.pid}` },
      credentials: credentials(broker.username, broker.password),
      ...tlsOptions(settings),
    },
  );
}
