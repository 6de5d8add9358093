import type { Config } from "nucleon/internal";
import { messagingOpt } from "./options.ts";
import { type Address, type Arguments, NoReply, type Transport } from "./transport.ts";

/** Doubles the timeout of a method each time it times out, since a large node's sync may always take longer. */
export class RpcBackoff {
  private readonly extendedMs = new Map<string, number>();
  private readonly usualMs: number;
  private readonly longestMs: number;

  constructor(
    private readonly transport: Pick<Transport, "call">,
    config: Config,
  ) {
    this.usualMs = config.get(messagingOpt.responseTimeout) * 1000;
    this.longestMs = Math.max(config.get(messagingOpt.longestTimeout) * 1000, this.usualMs);
  }

  async call(address: Address, method: string, args: Arguments): Promise<unknown> {
    const timeoutMs = this.extendedMs.get(method);
    const began = performance.now();
    try {
      const result = await this.transport.call(address, method, args, timeoutMs);
      if (performance.now() - began < this.usualMs / 2) this.extendedMs.delete(method);
      return result;
    } catch (error) {
      if (error instanceof NoReply)
        this.extendedMs.set(method, Math.min((timeoutMs ?? this.usualMs) * 2, this.longestMs));
      throw error;
    }
  }
}
