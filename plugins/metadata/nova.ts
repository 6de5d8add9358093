import { createHmac } from "node:crypto";
import { type Config, familyOf } from "nucleon/internal";
import type { Instance } from "./callers.ts";
import { metadataOptions } from "./options.ts";

/** Shorter than haproxy's server timeout, so that the VM gets our error and not haproxy's. */
const DEADLINE_MS = 30_000;

export function novaOrigin(config: Config): string {
  const host = config.get(metadataOptions.novaHost) ?? "127.0.0.1";
  const protocol = config.get(metadataOptions.novaProtocol);
  return `${protocol}://${familyOf(host) === 6 ? `[${host}]` : host}:${config.get(metadataOptions.novaPort)}`;
}

function tlsOf(config: Config): Bun.TLSOptions {
  const [ca, cert, key] = [metadataOptions.caFile, metadataOptions.clientCertificate, metadataOptions.clientKey]
    .map((option) => config.get(option))
    .map((path) => (path === undefined ? undefined : Bun.file(path)));
  return { ca, cert, key, rejectUnauthorized: !config.get(metadataOptions.insecure) };
}

/** Encodes a header's value as UTF-8, since fetch sends each character as one byte. */
const asHeader = (text: string): string => Buffer.from(text).toString("latin1");

/** The path and the query. A URL parser would not do: the guest may name no host, or one with an IPv6 zone. */
const targetOf = ({ url }: Request): string => url.replace(/^(\w+:\/\/[^/]*)?\/?/, "/");

/** Passes on the method, the path and the body. Of the guest's own headers, none goes along. */
export async function askNova(config: Config, request: Request, ip: string, instance: Instance): Promise<Response> {
  const origin = novaOrigin(config);
  const signature = createHmac("sha256", config.get(metadataOptions.secret)).update(instance.id).digest("hex");
  const answer = await fetch(`${origin}${targetOf(request)}`, {
    method: request.method,
    body: request.body && (await request.arrayBuffer()),
    headers: {
      "X-Forwarded-For": ip,
      "X-Instance-ID": asHeader(instance.id),
      "X-Tenant-ID": asHeader(instance.projectId),
      "X-Instance-ID-Signature": signature,
    },
    // Follow no redirect and use no proxy, so that only Nova sees the signature.
    redirect: "manual",
    proxy: false,
    signal: AbortSignal.timeout(DEADLINE_MS),
    ...(origin.startsWith("https:") && { tls: tlsOf(config) }),
  });
  const headers = { "Content-Type": answer.headers.get("Content-Type") ?? "application/octet-stream" };
  return new Response(await answer.arrayBuffer(), { status: answer.status, headers });
}
