// The OVS agents of the hosts that are not there. They call the server as `rpc listen` does, and listen to nothing.
import { join } from "node:path";
import { Topic } from "../../../plugins/rpc/sdk.ts";
import { type Background, type Machine, waitFor } from "../../e2e/support/lab.ts";
import type { Call } from "./caller.ts";
import type { PlacedPort } from "./layout.ts";

export class SimulatedAgents {
  private readonly caller: Background;

  constructor(host: Machine, transportUrl: string) {
    this.caller = host.spawn([process.execPath, join(import.meta.dir, "caller.ts"), transportUrl]);
  }

  private async call(calls: readonly Call[]): Promise<void> {
    const { caller } = this;
    const before = caller.stdout;
    caller.write(`${JSON.stringify(calls)}\n`);
    await waitFor(() => caller.stdout !== before || !caller.running, "the server's answers", 1800);
    if (!caller.running) throw new Error(`a simulated agent failed:\n${caller.stderr}`);
  }

  report(hosts: readonly { name: string; local_ip: string }[]): Promise<void> {
    const stateOf = ({ name, local_ip }: (typeof hosts)[number]) => ({
      agent_type: "Open vSwitch agent",
      binary: "neutron-openvswitch-agent",
      topic: "N/A",
      host: name,
      configurations: { tunnel_types: ["vxlan"], tunneling_ip: local_ip, l2_population: true, bridge_mappings: {} },
    });
    return this.call(
      hosts.map((host) => [{ topic: Topic.REPORTS }, "report_state", { agent_state: { agent_state: stateOf(host) } }]),
    );
  }

  /** One call for each host. */
  reportUp(ports: readonly PlacedPort[]): Promise<void> {
    return this.call(
      [...Map.groupBy(ports, ({ host }) => host)].map(([host, own]) => [
        { topic: Topic.CORE, version: "1.5" },
        "update_device_list",
        { host, devices_up: own.map(({ id }) => id), devices_down: [] },
      ]),
    );
  }
}
