// Whether a migrating guest has resumed on its destination. No message says so in time, so the switch learns it from
// the guest's first frame there, and flows ask what it has learned.
import {
  type Action,
  action,
  DROP,
  type Flow,
  flow,
  type HostView,
  hex,
  learnedCookie,
  type Match,
  type Node,
  type Port,
  resubmit,
  setRegister,
} from "nucleon/internal";

export const Table = {
  /** One learned flow for each guest that has resumed. */
  MIGRATION_RESUMED: 130,
  /** Turns a guest's announcements into those of its floating IPs. */
  MIGRATION_ANNOUNCE: 131,
  /** Turns a trunk's RARP into that of its subports. */
  MIGRATION_SUBPORTS: 132,
} as const;

/** A migration's number in the low 16 bits, and the flags above it. */
const STATE = "reg11";
const POOL = "migration";
const NUMBER = 0xffff;
const RESUMED_BIT = 16;
const Flag = { RESUMED: 1 << RESUMED_BIT, ASKED: 1 << 17, HEARD: 1 << 18 } as const;

/** Above every other feature's flows in the stages. A frame then passes the stage again, with a flag set. */
const Priority = { HEAR: 61, ASK: 60 } as const;

/** The ids of the ports that this node has seen resume on their destination. */
export async function resumedPorts(node: Node, { ovs }: HostView): Promise<Set<string>> {
  const numbers = Object.entries(node.model.allocations[POOL] ?? {});
  if (numbers.length === 0 || !node.facts.switch.bridges.has(node.integrationBridge)) return new Set();
  const learned = await ovs.dumpFlows(node.integrationBridge, { filter: `table=${Table.MIGRATION_RESUMED}` });
  const isLearned = (number: number): boolean =>
    learned.some(({ match }) => match.includes(`${STATE}=${hex(number)}/${hex(NUMBER)}`));
  return new Set(numbers.flatMap(([id, number]) => (isLearned(number) ? id : [])));
}

/** The switch's memory of one migration. */
export class Resumption {
  private readonly number: number;

  constructor(
    node: Node,
    private readonly port: Port,
  ) {
    this.number = node.allocator.number({ name: POOL, min: 1, max: NUMBER }, port.id) as number;
  }

  /** Takes a matching frame as the sign. It is forgotten with this flow, and when the port gets other hosts. */
  learnFrom(stage: number, match: Match, also: readonly Action[] = []): Flow {
    const { port, number } = this;
    const name = [port.id, number, port["binding:host_id"], port["binding:profile"]?.migrating_to].join("/");
    const learn = action(
      `learn(${[
        `table=${Table.MIGRATION_RESUMED},priority=1,delete_learned,cookie=${learnedCookie(`resumed/${name}`)}`,
        `NXM_NX_REG11[0..15]=${hex(number)},load:0x1->NXM_NX_REG11[${RESUMED_BIT}]`,
      ].join(",")})`,
    );
    return flow(stage, Priority.HEAR, { ...match, [STATE]: [0, Flag.HEARD] }, [
      learn,
      ...also,
      setRegister(STATE, [Flag.HEARD, Flag.HEARD]),
      resubmit(stage),
    ]);
  }

  /** Drops matching frames until the guest has resumed. */
  dropBefore(stage: number, match: Match): Flow[] {
    return [this.ask(stage, match), flow(stage, Priority.ASK, { ...match, ...answer(false) }, DROP)];
  }

  /** Takes matching frames off their way once the guest has resumed. */
  divertAfter(stage: number, match: Match, actions: readonly Action[]): Flow[] {
    return [this.ask(stage, match), flow(stage, Priority.ASK, { ...match, ...answer(true) }, actions)];
  }

  private ask(stage: number, match: Match): Flow {
    return flow(stage, Priority.ASK, { ...match, [STATE]: [0, Flag.ASKED] }, [
      setRegister(STATE, [this.number | Flag.ASKED, NUMBER | Flag.ASKED | Flag.RESUMED]),
      resubmit(Table.MIGRATION_RESUMED),
      resubmit(stage),
    ]);
  }
}

const answer = (hasResumed: boolean): Match => ({
  [STATE]: [Flag.ASKED | (hasResumed ? Flag.RESUMED : 0), Flag.ASKED | Flag.RESUMED],
});
