import { chmodSync, mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { type Config, Exec, isRoot, messageOf } from "nucleon/internal";
import { callerOf, type FindInstance } from "./callers.ts";
import { askNova, novaOrigin } from "./nova.ts";
import { type AgentSettings, metadataOptions } from "./options.ts";

export interface AgentParts {
  /** Asked for each request, so that a new secret or server needs no restart. */
  settings(): AgentSettings;
  findInstance: FindInstance;
  warn(message: string): void;
}

export interface MetadataAgent {
  stop(): Promise<void>;
}

/** The largest request body. A guest sends nothing larger than its encrypted password. */
const MAX_BODY_BYTES = 64 * 1024;

const refusal = (status: number, reason: string): Response => new Response(`${reason}\n`, { status });

async function answer(request: Request, { settings, findInstance, warn }: AgentParts): Promise<Response> {
  const caller = callerOf(request.headers);
  if (!caller) return refusal(400, "This request did not come through a metadata proxy.");
  const { config } = settings();
  const instance = await findInstance(caller);
  if (!instance) return refusal(404, `No instance has the address ${caller.ip} here.`);
  try {
    const response = await askNova(config, request, caller.ip, instance);
    if (response.status === 403) warn("Nova refused a request: metadata_proxy_shared_secret may differ from Nova's");
    return response;
  } catch (error) {
    warn(`no answer from ${novaOrigin(config)}: ${messageOf(error)}`);
    return refusal(502, "The metadata server does not answer. Try again.");
  }
}

function modeOf(config: Config): number {
  const mode = config.get(metadataOptions.socketMode);
  const isByGroup = config.get(metadataOptions.group) && !config.get(metadataOptions.user);
  return { user: 0o600, group: 0o660, all: 0o666, deduce: isByGroup ? 0o660 : 0o600 }[mode];
}

/**
 * Sets the socket's mode and owner. Root needs none, so it goes to the folder's owner, as whom Neutron's own proxies
 * run.
 */
async function setSocketOwner(path: string, { config, user, group }: AgentSettings): Promise<void> {
  chmodSync(path, modeOf(config));
  const owner = user === "0" ? statSync(dirname(path)).uid : user;
  if (isRoot()) await new Exec().run(["chown", "--no-dereference", `${owner}:${group}`, path]);
}

const inodeOf = (path: string): number | undefined => statSync(path, { throwIfNoEntry: false })?.ino;

/** Serves every proxy of the node. The socket is renamed into place, and so replaces an earlier agent's atomically. */
export async function startMetadataAgent(parts: AgentParts): Promise<MetadataAgent> {
  const settings = parts.settings();
  const { socket } = settings;
  const draft = `${socket}.new`;
  mkdirSync(dirname(socket), { recursive: true, mode: 0o755 });
  rmSync(draft, { force: true });
  const server = Bun.serve({
    unix: draft,
    maxRequestBodySize: MAX_BODY_BYTES,
    development: false,
    fetch: (request, own) => {
      own.timeout(request, 60);
      return answer(request, parts);
    },
    error: (error) => {
      parts.warn(`a metadata request failed: ${messageOf(error)}`);
      return refusal(503, "The metadata service cannot tell who asks just now. Try again.");
    },
  });
  try {
    await setSocketOwner(draft, settings);
    renameSync(draft, socket);
  } catch (error) {
    await server.stop(true);
    throw error;
  }
  const inode = inodeOf(socket);
  return {
    async stop() {
      if (inodeOf(socket) === inode) rmSync(socket, { force: true });
      await server.stop(true);
    },
  };
}
