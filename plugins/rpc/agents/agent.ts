import { type Collection, type Config, Desired, isRecord, messageOf, type Outcome } from "nucleon/internal";
import * as z from "zod";
import { parsed } from "../messaging/envelope.ts";
import type { Patience } from "../messaging/patience.ts";
import type { MessagingLog } from "../messaging/rabbit.ts";
import type { Arguments, Endpoint, Handler, Transport } from "../messaging/transport.ts";
import type { Lanes } from "../sync/lanes.ts";
import { OBJECT_VERSIONS, unwrapped } from "../wire/objects.ts";
import type { CloudBuilder } from "./cloud-builder.ts";

export const AGENT_NAMES = ["ovs", "dhcp", "l3", "metering", "metadata"] as const;
export type AgentName = (typeof AGENT_NAMES)[number];

export const Topic = {
  CORE: "q-plugin",
  L3: "q-l3-plugin",
  METERING: "q-metering-plugin",
  REPORTS: "q-reports-plugin",
} as const;

/** What `openstack network agent show` prints. */
export interface AgentState {
  agent_type: string;
  binary: string;
  topic: string;
  configurations: Arguments;
  availability_zone?: string;
  resource_versions?: Record<string, string>;
}

/** The part of a pass's outcome that agents judge by. It is kept until the next pass, and the whole is large. */
export type Achievement = Pick<Outcome, "node" | "failures" | "setAside" | "desired">;

export const achievementOf = ({ node, failures, setAside, desired }: Outcome): Achievement => ({
  node,
  failures,
  setAside,
  desired: new Desired([...desired.all("switch-port"), ...(failures.length > 0 ? desired.all("link") : [])]),
});

/** Tells the server what a pass achieved. */
export type Afterwards = (outcome: Achievement) => void;

/** One of Neutron's agents. It keeps what the server says; the engine does the rest. */
export interface Agent {
  readonly endpoints: readonly Endpoint[];
  state(): AgentState;
  /** Fetches everything. When it fails, what was known stays. */
  sync(): Promise<void>;
  describe(cloud: CloudBuilder): Afterwards | undefined;
  /** Only a daemon calls it. */
  start?(): void;
  stop?(): void;
}

export interface Surroundings {
  host: string;
  config: Config;
  agents: readonly AgentName[];
  transport: Transport;
  notifications: Transport;
  log: MessagingLog;
  lanes: Lanes;
  patience: Patience;
  /** Ask only what changes nothing on the server. */
  checking: boolean;
  /** Asks for a pass. */
  changed(): void;
  /** Asks for an agent's full sync. */
  resync(agent: AgentName): void;
}

/** The items of an answer that could be read, and the ids of those that could not. */
export interface Listing<T> {
  items: T[];
  unreadable: string[];
}

/** The server, as the agents ask it. */
export class Server {
  constructor(private readonly around: Surroundings) {}

  async call<T>(
    topic: string,
    version: string,
    method: string,
    args: Arguments,
    schema: z.ZodType<T, unknown>,
  ): Promise<T> {
    const answer = await this.around.patience.call({ topic, version }, method, args);
    try {
      return parsed(schema, answer);
    } catch (error) {
      throw new Error(`in the answer to ${method}, ${messageOf(error)}`);
    }
  }

  async tell(topic: string, version: string, method: string, args: Arguments): Promise<void> {
    await this.around.patience.call({ topic, version }, method, args);
  }

  /** One bad item stays one bad item. */
  read<T>(noun: string, bodies: readonly unknown[], schema: z.ZodType<T, unknown>): Listing<T> {
    const listing: Listing<T> = { items: [], unreadable: [] };
    for (const body of bodies) {
      try {
        listing.items.push(parsed(schema, body));
      } catch (error) {
        const id = isRecord(body) ? String(body.id) : "";
        listing.unreadable.push(id);
        this.around.log.warn(`ignored what the server says of ${noun} ${JSON.stringify(id)}: ${messageOf(error)}`);
      }
    }
    return listing;
  }

  async pull<T>(
    type: keyof typeof OBJECT_VERSIONS,
    filter: Arguments,
    schema: z.ZodType<T, unknown>,
  ): Promise<Listing<T>> {
    const args = { resource_type: type, version: OBJECT_VERSIONS[type], filter_kwargs: filter };
    const objects = await this.call(Topic.CORE, "1.1", "bulk_pull", args, z.array(z.unknown()));
    return this.read(type, objects.map(unwrapped), schema);
  }
}

/** A handler that sees only arguments of the right shape. */
export function on<Shape extends z.ZodRawShape>(
  shape: Shape,
  handle: (args: z.output<z.ZodObject<Shape>>) => void,
): Handler {
  const schema = z.object(shape);
  return (args) => void handle(parsed(schema, args));
}

export const onPayload = <Shape extends z.ZodRawShape>(
  shape: Shape,
  handle: (payload: z.output<z.ZodObject<Shape>>) => void,
): Handler => on({ payload: z.object(shape) }, ({ payload }) => handle(payload));

/** One of the topics on which the server tells all layer 2 agents of a change. */
export const broadcast = (host: string, subject: string, methods: Endpoint["methods"]): Endpoint => ({
  topic: `q-agent-notifier-${subject}`,
  host,
  fanoutOnly: true,
  methods,
});

export const hasFailed = ({ failures }: Achievement, suffix: string): boolean =>
  failures.some(({ netns }) => netns.endsWith(suffix));

export const isSetAside = ({ setAside }: Achievement, collection: Collection, id: string): boolean =>
  setAside.some((one) => one.id === id && one.collection === collection);
