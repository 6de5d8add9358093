import { expect } from "vitest";
import type { Machine } from "../support/lab.ts";

/** An agent that doubts where a port is asks for it by its MAC, and must get that one alone. */
export async function expectToPullByMac(node: Machine, port, flags: string[] = []): Promise<void> {
  const filter_kwargs = { network_id: [port.network_id], mac_address: [port.mac_address] };
  const args = JSON.stringify({ resource_type: "Port", version: "1.4", filter_kwargs });
  const { result } = await node.nucleon(["rpc", "call", "q-plugin", "bulk_pull", args, "--rpc-version=1.1", ...flags]);
  expect(result.map((object) => object["versioned_object.data"].id)).toEqual([port.id]);
}
