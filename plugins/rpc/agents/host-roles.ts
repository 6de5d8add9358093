import { field as f, type Host, Watched } from "nucleon/internal";
import * as z from "zod";
import { Topic } from "../messaging/topics.ts";
import { type Handler, isRemote } from "../messaging/transport.ts";
import { Journal } from "../sync/journal.ts";
import { label, or } from "../wire/fields.ts";
import type { AgentContext } from "./context.ts";
import { on } from "./handlers.ts";
import { ServerClient } from "./server-client.ts";

const hostList = z.array(
  z.object({
    host: label,
    roles: z.array(f.oneOf("dhcp", "l3")),
    local_ip: or(f.ip, undefined),
    agent_mode: or(f.oneOf("legacy", "dvr_snat"), undefined),
  }),
);

type RolesOfHost = Pick<Host, "roles" | "local_ip" | "agent_mode">;

/** The hosts that can carry routers or serve DHCP. Only our server tells them. */
export class HostRoles {
  /** By host. Undefined under a server that does not tell. */
  readonly known = new Watched<ReadonlyMap<string, RolesOfHost> | undefined>(undefined);
  readonly onUpdate: Handler;
  private readonly journal: Journal;

  constructor(private readonly context: AgentContext) {
    this.journal = new Journal(context.changed);
    this.onUpdate = on({ hosts: hostList }, ({ hosts }) => this.journal.apply(() => this.take(hosts)));
  }

  private take(hosts: z.output<typeof hostList> | undefined): void {
    this.known.set(hosts && new Map(hosts.map(({ host, ...roles }) => [host, roles])));
  }

  sync(): Promise<void> {
    const ask = () =>
      new ServerClient(this.context).call(Topic.CORE, "1.0", "get_host_roles", {}, hostList).catch((error: unknown) => {
        // A node may be upgraded before its server.
        if (isRemote(error, "NoSuchMethod")) return undefined;
        throw error;
      });
    return this.journal.fetch(ask, (hosts) => this.take(hosts));
  }

  hostAt(endpoint: string): string | undefined {
    return this.known
      .get()
      ?.entries()
      .find(([, { local_ip }]) => local_ip === endpoint)?.[0];
  }
}
