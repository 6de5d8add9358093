import { layerConfig, Problems } from "nucleon/internal";
import { createApp } from "../../../../plugins/server/api/app.ts";
import { serverOptions } from "../../../../plugins/server/options.ts";
import { Service } from "../../../../plugins/server/service.ts";
import { Database } from "../../../../plugins/server/storage/database.ts";
import { IN_MEMORY } from "../../../../plugins/server/storage/sqlite.ts";
import type { Role } from "../../../../plugins/server/storage/tables.ts";
import { putToken } from "../../../../plugins/server/tokens.ts";
import { Client } from "../../../e2e/server/server.ts";
import { engine } from "../../support/cloud.ts";
import { plugins as builtIn } from "./in-memory.ts";

class TokenClient extends Client {
  constructor(
    private readonly app: ReturnType<typeof createApp>,
    private readonly token: string,
  ) {
    super("");
  }

  override async request(method: string, path: string, body?: unknown) {
    const headers = { "x-auth-token": this.token };
    const response = await this.app.request(`/v2.0/${path}`, { method, headers, body: JSON.stringify(body) });
    return { status: response.status, body: response.status === 204 ? undefined : await response.json() };
  }
}

/** A server in memory with its default options, an admin, and members of two projects. */
export async function serverWithProjects(plugins = builtIn) {
  const config = layerConfig([], {}, [...engine.options, ...serverOptions(plugins)], new Problems());
  const service = new Service(await Database.open({ sqlite: IN_MEMORY }, plugins), config, plugins);
  const app = createApp(service, console.error);
  const client = async (name: string, role: Role): Promise<Client> => {
    const { secret } = await service.database.write((db) => putToken(db, name, { role }));
    return new TokenClient(app, secret as string);
  };
  return {
    service,
    admin: await client("admin", "admin"),
    alice: await client("alice", "member"),
    bob: await client("bob", "member"),
  };
}
