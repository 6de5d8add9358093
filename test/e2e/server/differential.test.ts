import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../support/lab.ts";
import { type Answer, differences, runSteps, title } from "./conversation.ts";
import { SAME_OPTIONS, senderTo, senderToNeutron, startNeutron } from "./peer.ts";
import { onEachDatabase } from "./postgres.ts";
import { LabServer, set } from "./server.ts";
import { STEPS } from "./steps.ts";

let lab: Lab;
let transport_url: string;
let theirs: Answer[];

beforeAll(async () => {
  lab = await Lab.up(undefined, { hosts: ["ctl"] });
  const neutron = await startNeutron(lab);
  transport_url = `${neutron.broker.url}ours`;
  await neutron.broker.rabbitmqctl("add_vhost", "ours");
  await neutron.broker.rabbitmqctl("set_permissions", "-p", "ours", "neutron", ".*", ".*", ".*");
  theirs = await runSteps(STEPS, await senderToNeutron(lab, neutron));
}, 900_000);
afterAll(() => lab?.down());

test("Neutron takes more than 150 of the requests, and refuses more than 150", () => {
  expect(theirs.filter(({ status }) => status < 300).length).toBeGreaterThan(150);
  expect(theirs.filter(({ status }) => status >= 400).length).toBeGreaterThan(150);
});

onEachDatabase((connection) => {
  test(`${STEPS.length} requests get Neutron's status, error type and body`, async () => {
    const options = { ...SAME_OPTIONS, transport_url, "database.connection": await connection() };
    const server = await (await LabServer.on(lab, "n1", ...set(options))).start();
    await server.daemon.waitForOutput("connected to the broker");
    const ours = await runSteps(STEPS, senderTo(server, transport_url)).finally(() => server.stop());
    const listed = (of: (index: number) => string[]) =>
      STEPS.flatMap((step, index) => of(index).map((text) => `${title(step)}: ${text}`));
    expect(listed((index) => differences(theirs[index], ours[index]))).toEqual(
      listed((index) => STEPS[index].known ?? []),
    );
  });
});
