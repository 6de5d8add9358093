import { cloudFileOf, Engine, emptyModel, type Facts, formatPath, noFacts, Problems, render, Store } from "nucleon";
import * as br from "../../../../plugins/br/index.ts";
import * as dhcp from "../../../../plugins/dhcp/index.ts";
import * as dvr from "../../../../plugins/dvr/index.ts";
import * as l3 from "../../../../plugins/l3/index.ts";
import * as net from "../../../../plugins/net/index.ts";

export const FEATURES = [br, net, dhcp, l3, dvr].flatMap(({ features }) => features);

/** What one host makes of a cloud file, with no host at hand. */
export function renderOn(host: string, cloud: object, facts: Facts = noFacts()) {
  const problems = new Problems();
  const engine = new Engine(new Store("/nonexistent"), FEATURES);
  const file = cloudFileOf([{ data: cloud, at: formatPath }], problems);
  const config = { flags: [{ key: "host", value: host, where: () => "--host" }] };
  const node = engine.nodeOf(engine.propose(emptyModel(), { config, file }, problems), facts, problems);
  for (const feature of FEATURES) feature.check?.(node);
  const desired = render(FEATURES, node);
  return { node, desired, errors: problems.errors.map(({ message }) => message), warnings: problems.warnings };
}
