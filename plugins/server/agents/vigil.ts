import { SYSTEM } from "../api/context.ts";
import { serverOpt } from "../options.ts";
import { failOver, hasStrandedWork } from "../resources/scheduling.ts";
import type { Service } from "../service.ts";

/**
 * Moves work off dead agents. While the server, its database or the broker is away, agents seem to die one after another,
 * and the last would be handed everyone's work. So silence counts only for as long as other agents have been heard.
 */
export class Vigil {
  private hearingSince = Date.now();

  constructor(private readonly service: Service) {}

  async look(): Promise<void> {
    const { service } = this;
    const downMs = service.config.get(serverOpt.agentDownTime) * 1000;
    let isHearing = false;
    try {
      // Agents report at least twice within the down time, so this fails before an outage can make one look dead.
      const agents = await service.database.read((db) => db.all("agents"));
      isHearing = agents.some((agent) => Date.now() - Date.parse(agent.heartbeat_timestamp) <= downMs / 2);
    } finally {
      if (!isHearing) this.hearingSince = Date.now();
    }
    if (Date.now() - this.hearingSince >= downMs && (await service.read(SYSTEM, hasStrandedWork)))
      await service.write(SYSTEM, failOver);
  }
}
