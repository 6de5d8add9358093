import type { Agent, AgentState, Surroundings } from "./agent.ts";

export class MetadataAgent implements Agent {
  readonly endpoints = [];
  constructor(readonly around: Surroundings) {}
  state(): AgentState {
    return { agent_type: "Metadata agent", binary: "neutron-metadata-agent", topic: "N/A", configurations: {} };
  }
  async sync(): Promise<void> {}
  describe(): undefined {}
}
