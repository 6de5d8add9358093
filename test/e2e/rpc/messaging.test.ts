// The wire, against RabbitMQ and with Python's oslo.messaging on the other side.
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Background, Lab, type Machine, waitFor } from "../support/lab.ts";
import { Broker, type Ini, iniText } from "../support/neutron.ts";
import { startPeer } from "./site.ts";

let lab: Lab;
let n1: Machine;
let ctl: Machine;
let broker: Broker;
let peer: Background;
let files = 0;

const login = `neutron:${Broker.PASSWORD}`;
const pem = (name: string) => `${lab.dir}/files/${name}.pem`;
const config = (rabbit: Ini[string] = {}, url = broker.url) =>
  lab.file(`${++files}.conf`, iniText({ DEFAULT: { transport_url: url }, oslo_messaging_rabbit: rabbit }));
const call = (file: string, ...words: string[]) => n1.tryNucleon(["rpc", "call", ...words, "--config-file", file]);

async function makeCertificates(): Promise<void> {
  lab.file("ca.pem", "");
  const request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
  const make = (name: string, more = "") =>
    ctl.run(`${request} -subj /CN=${name} -keyout ${pem(`${name}-key`)} -out ${pem(name)} ${more}`);
  const signed = `-CA ${pem("ca")} -CAkey ${pem("ca-key")} -addext basicConstraints=CA:FALSE`;
  await Promise.all([make("ca"), make("stranger")]);
  await Promise.all([make("ctl", `${signed} -addext subjectAltName=DNS:ctl`), make("n1", signed)]);
}

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1"], hosts: ["ctl"] });
  [n1, ctl] = [lab.on("n1"), lab.on("ctl")];
  await makeCertificates();
  broker = await new Broker(lab, ctl, [
    "listeners.ssl.default = 5671",
    `ssl_options.cacertfile = ${pem("ca")}`,
    `ssl_options.certfile = ${pem("ctl")}`,
    `ssl_options.keyfile = ${pem("ctl-key")}`,
    "ssl_options.verify = verify_peer",
    "ssl_options.fail_if_no_peer_cert = true",
  ]).start();
  peer = await startPeer(ctl, config(), "serve", "peer");
});
afterAll(() => lab?.down());

test("a call carries its arguments and context there, and its result back", async () => {
  const given = { text: 'é "quoted" $HOME\n', nested: [1, null, { deep: true }] };
  for (const place of [[], ["--server", "python", "--rpc-version", "1.3"]])
    expect(await call(config(), "peer", "echo", JSON.stringify(given), ...place)).toEqual({
      status: 0,
      result: { arguments: given, is_admin: true },
    });
});

test("a cast and a fanout arrive", async () => {
  for (const way of [[], ["--fanout"]]) {
    await n1.nucleon(["rpc", "cast", "peer", "note", `{"text": "hello${way}"}`, ...way, "--config-file", config()]);
    await peer.waitForOutput(`{"note": "hello${way}"}`);
  }
});

test.each([
  ["KeyError", ["peer", "fail"]],
  ["NoSuchMethod", ["peer", "missing"]],
  ["UnsupportedVersion", ["peer", "echo", "--rpc-version", "1.4"]],
  ["no reply to sleep on peer within 1 s", ["peer", "sleep", '{"seconds": 3}', "--timeout", "1"]],
  ["nobody listens on peer.elsewhere", ["peer", "echo", "--server", "elsewhere"]],
])("a failed call says %s", async (text, words) => {
  expect(await call(config(), ...words)).toMatchObject({
    status: 1,
    error: { code: "peer-failed", message: expect.stringContaining(text) },
  });
});

test("a wrong password is named as a refusal, and never shown", async () => {
  const answer = await call(config({}, `rabbit://neutron:wr0ng-one@${ctl.ip}/`), "peer", "echo");
  expect(answer.error.message).toContain("ACCESS-REFUSED");
  expect(JSON.stringify(answer)).not.toContain("wr0ng");
});

test("TLS checks the broker, and shows the node's certificate", async () => {
  const own = { ssl: true, ssl_cert_file: pem("n1"), ssl_key_file: pem("n1-key"), ssl_ca_file: pem("ca") };
  const strict = { ...own, ssl_enforce_hostname_verification: true };
  const status = async (options: Ini[string], host: string) =>
    (await call(config(options, `rabbit://${login}@${host}/`), "peer", "echo")).status;
  expect({
    trusted: await status(own, ctl.ip),
    "right name": await status(strict, "ctl"),
    "wrong name": await status(strict, ctl.ip),
    "other authority": await status({ ...own, ssl_ca_file: pem("stranger") }, "ctl"),
    "no certificate": await status({ ssl: true, ssl_ca_file: pem("ca") }, "ctl"),
  }).toEqual({ trusted: 0, "right name": 0, "wrong name": 1, "other authority": 1, "no certificate": 1 });
});

test("a daemon goes on to the next host of transport_url, and listens again when its queue is deleted", async () => {
  // Two doors to one broker stand for a cluster. A third is shut.
  const ports = [5701, 5702];
  const doors = ports.map((port) => ctl.spawn(["socat", "-dd", `TCP-LISTEN:${port},fork`, `TCP:${ctl.ip}:5672`]));
  for (const door of doors) await door.waitForOutput("listening on");
  const file = config({}, `rabbit://${[5700, ...ports].map((port) => `${login}@${ctl.ip}:${port}`).join()}/`);
  const daemon = n1.spawn(["nucleon", "rpc", "listen", "--agents", "l3", "--config-file", file]);
  const used = () => [...daemon.stdout.matchAll(/connected to the broker .*:(\d+)/g)].map((match) => Number(match[1]));
  const answers = async () =>
    (await call(config(), "l3_agent", "router_added_to_agent", '{"payload": []}', "--server", "n1")).status === 0;
  await waitFor(() => used().length === 1);
  await doors[ports.indexOf(used()[0])].crash();
  await waitFor(() => used().length === 2);
  expect(used().toSorted()).toEqual(ports);
  expect(await answers()).toBe(true);
  await broker.rabbitmqctl("delete_queue", "l3_agent.n1");
  await waitFor(() => used().length === 3);
  expect(await answers()).toBe(true);
  // No server has answered, so the host is as it was.
  expect(await n1.run("ls /var/lib/nucleon")).toBe("daemon.lock");
  expect(await daemon.stop()).toBe(0);
  expect(daemon.stdout + daemon.stderr).not.toContain(Broker.PASSWORD);
});

test.each([
  ["durable", { amqp_durable_queues: true }],
  ["mirrored", { rabbit_ha_queues: true, amqp_auto_delete: true }],
  ["quorum", { rabbit_quorum_queue: true, rabbit_quorum_delivery_limit: 3 }],
])("%s queues are declared as oslo.messaging declares them", async (vhost, options) => {
  await broker.rabbitmqctl(
    "eval",
    `rabbit_vhost:add(<<"${vhost}">>, <<>>), rabbit_auth_backend_internal:set_permissions(<<"neutron">>, <<"${vhost}">>, <<".*">>, <<".*">>, <<".*">>, <<>>).`,
  );
  const file = config(options, broker.url + vhost);
  const python = await startPeer(ctl, file, "serve", "l3_agent");
  // Python's queue for the topic is there, and the broker refuses whoever declares it in another way.
  const daemon = n1.spawn(["nucleon", "rpc", "listen", "--agents", "l3", "--config-file", file]);
  await daemon.waitForOutput(/connected to the broker|cannot use the broker/);
  expect(daemon.stdout).not.toContain("cannot use");
  expect((await call(file, "l3_agent", "echo", "--server", "python")).status).toBe(0);
  expect((await call(config({}, broker.url + vhost), "l3_agent", "echo")).error.hint).toContain("amqp_durable_queues");
  await Promise.all([daemon.stop(), python.stop("SIGKILL")]);
});

test.each([
  ["enable_vpc_v2 does not work", ["--set", "agent.pipeline=vpc", "--set", "agent.enable_vpc_v2=true"]],
  ["enable_distributed_routing is off", ["--agents", "ovs,l3", "--set", "agent_mode=dvr"]],
  ['there is no agent "dchp"', ["--agents", "dchp"]],
  ["cannot be taken back", ["--confirm-timeout", "5"]],
])("rpc listen refuses before it connects: %s", async (text, flags) => {
  expect(await n1.tryNucleon(["rpc", "listen", "--config-file", config(), ...flags])).toMatchObject({
    status: 2,
    error: { message: expect.stringContaining(text) },
  });
});
