import * as fc from "fast-check";
import { cloudFileOf, layerConfig, Problems, parseDocuments } from "nucleon";
import { expect, test } from "vitest";
import { createApp } from "../../../../plugins/server/api/app.ts";
import { SYSTEM } from "../../../../plugins/server/api/context.ts";
import { SERVER_OPTIONS } from "../../../../plugins/server/options.ts";
import { pluginsOf } from "../../../../plugins/server/resources/plugins.ts";
import { Service } from "../../../../plugins/server/service.ts";
import { Database } from "../../../../plugins/server/storage/database.ts";
import { IN_MEMORY } from "../../../../plugins/server/storage/sqlite.ts";
import { exportCloud } from "../../../../plugins/server/transfer/export.ts";
import { importCloud, resolveFile } from "../../../../plugins/server/transfer/import.ts";
import { agents } from "../../../e2e/server/agent-steps.ts";
import { converse, NOBODY, type Step } from "../../../e2e/server/conversation.ts";
import { STEPS } from "../../../e2e/server/steps.ts";
import { engine } from "../../support/cloud.ts";
import { mangled, SEEDED } from "../../support/mangle.ts";

const options = { auth_strategy: "noauth", "ml2_type_vlan.network_vlan_ranges": "physnet1:100:199" };
const flags = Object.entries(options).map(([key, value]) => ({ key, value, where: () => key }));
const config = layerConfig([], { flags }, [...engine.options, ...SERVER_OPTIONS], new Problems());
const emptyService = async () => new Service(await Database.open({ sqlite: IN_MEMORY }), config);

const ODD = [null, true, 0, -1, 1.5, 2 ** 40, "", "x", "a b,c", "::", "0.0.0.0/0", "10.0.1.1", "fd00:2::/64", NOBODY];
const NAMES = ["$red", "$blue", "$public", "$red4", "$blue6", "$a", "$edge", "$dvr", "$web", "network:dhcp"];
const odd = fc.constantFrom(...ODD, ...NAMES, [], [null], [[]], {}, [{}]);

/** The value with one of its parts replaced. */
function twisted(value: unknown): fc.Arbitrary<unknown> {
  if (typeof value !== "object" || value === null || Object.keys(value).length === 0) return odd;
  const within = Object.entries(value).map(([key, part]) =>
    twisted(part).map((other) => Object.assign(structuredClone(value), { [key]: other })),
  );
  return fc.oneof({ arbitrary: odd, weight: 1 }, { arbitrary: fc.oneof(...within), weight: 8 });
}

const variantOf = (step: Step) =>
  step.body === undefined
    ? mangled(step.path).map((path) => ({ ...step, path, keep: undefined }))
    : twisted(step.body).map((body) => ({ ...step, body: JSON.stringify(body), keep: undefined }));

const steps = STEPS.filter((step) => !agents.includes(step) && !step.member);
const seeds = Array.from({ length: Math.ceil(SEEDED.numRuns / 300) }, (_, run) => SEEDED.seed + run);

test.each(seeds)("no twisted request fails the server, or stores what cannot be imported (seed %i)", async (seed) => {
  const service = await emptyService();
  const failures: string[] = [];
  const app = createApp(service, pluginsOf(config), (message) => failures.push(message));
  const mixed = steps.flatMap((step, at) => [
    step,
    ...fc.sample(variantOf(step), { seed: seed * 1000 + at, numRuns: 3 }),
  ]);
  const answers = await converse(mixed, async ({ method, path, body }) => {
    const response = await app.request(`/v2.0/${path}`, { method, body });
    return { status: response.status, body: response.status === 204 ? undefined : await response.json() };
  });
  expect(failures).toEqual([]);
  expect(answers.filter(({ status }) => status < 300).length).toBeGreaterThan(200);

  const problems = new Problems();
  const documents = parseDocuments(JSON.stringify(await service.read(SYSTEM, exportCloud)), "export", problems);
  const file = resolveFile(cloudFileOf(documents, problems), documents, config, problems);
  await (await emptyService()).write(SYSTEM, (context) => importCloud(context, file, "admin"));
});
