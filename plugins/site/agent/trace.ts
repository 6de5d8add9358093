import type { Engine } from "nucleon/internal";
import { loadTracer } from "../../inspect/sdk.ts";
import type { Handlers } from "../protocol.ts";

export const traceHandlers = (engine: Engine): Handlers<"trace"> => ({
  async trace({ question, isOnlyReceiver }) {
    const { locate, surveyMigrations, traceOn } = await loadTracer();
    return engine.inspect({ config: {} }, true, async (node, host) => {
      await surveyMigrations(node, host);
      const found = locate(node, question);
      const { isHere = false, hosts = [], standsBy = false } = found.firstPort ?? {};
      // Any node can say why a packet that starts on no host gets nowhere.
      const startsNowhere = question.arriving === undefined && hosts.length === 0 && !standsBy;
      const isOurs = isOnlyReceiver || isHere || startsNowhere;
      return { ...found, leg: isOurs ? await traceOn(node, host, engine.features, question) : undefined };
    });
  },
});
