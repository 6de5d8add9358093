// What a broker's refusals mean. AMQP has a few codes for many causes, so these read RabbitMQ's text.
import { messageOf } from "nucleon/internal";
import type { BrokerSettings } from "./settings.ts";

/** The broker's error text, on one line. */
export const brokerMessageOf = (error: unknown): string => messageOf(error).replace(/\s+/g, " ").trim();

export const deniesTransientQueues = (refusal: string): boolean => refusal.includes("transient_nonexcl_queues");

export const lacksAmqplain = (refusal: string): boolean => refusal.includes("mechanism AMQPLAIN is not provided");

/** The property in which an existing exchange or queue differs from its declaration. */
export const inequivalentArgument = (refusal: string): string | undefined =>
  /PRECONDITION_FAILED - inequivalent arg '([\w-]+)'/.exec(refusal)?.[1];

const HINTS: [cause: RegExp, hint: string][] = [
  [
    /altnames/,
    "In transport_url, name the broker as its certificate does; or set ssl_enforce_hostname_verification = false.",
  ],
  [/alert|CERTIFICATE_REQUIRED/i, "The broker may want a certificate of this node: check ssl_cert_file."],
  [/certificate/i, "Check the broker's certificate, and name its authority in ssl_ca_file."],
  [/SASL mechanism/, "Set rabbit_login_method to one that the broker offers."],
  [/ACCESS_REFUSED|NOT_ALLOWED/, "Check the user, password and virtual host in transport_url, and their permissions."],
  [/PRECONDITION_FAILED/, "Use the server's [oslo_messaging_rabbit] options, and check the broker's limits."],
];

export const hintFor = (reasons: string, { tls }: BrokerSettings): string =>
  HINTS.find(([cause]) => cause.test(reasons))?.[1] ??
  (tls
    ? "Check that RabbitMQ runs, and that transport_url names its TLS port, which is usually 5671."
    : "Check transport_url, the option ssl, and that RabbitMQ runs.");
