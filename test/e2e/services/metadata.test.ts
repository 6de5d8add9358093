import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { exampleCloud, Lab, ROOT, waitFor } from "../support/lab.ts";

const SECRET = "a $ecret, with 'quotes'";
const NOVA = join(ROOT, "test/e2e/services/nova.ts");
const [IPV4, IPV6] = ["169.254.169.254", "[fe80::a9fe:a9fe%25eth0]"];

/** The example's central router; a distributed one whose guest has web2's address; and a network with no router. */
function metadataCloud(options: object = {}) {
  const cloud = exampleCloud();
  cloud.config.agent.enable_distributed_routing = true;
  cloud.config.DEFAULT = {
    nova_metadata_host: "nova",
    metadata_proxy_shared_secret: SECRET,
    enable_isolated_metadata: true,
    ...options,
  };
  cloud.networks.push({ name: "twin" }, { name: "island" });
  cloud.subnets.push(
    { name: "twin-v4", network_id: "twin", cidr: "10.0.1.0/24" },
    { name: "twin-v6", network_id: "twin", cidr: "2001:db8:1::/64", ipv6_address_mode: "slaac" },
    { name: "island-v4", network_id: "island", cidr: "10.0.9.0/24" },
    { name: "island-v6", network_id: "island", cidr: "2001:db8:9::/64" },
  );
  cloud.ports.push(
    { name: "twin1", network_id: "twin", fixed_ips: ["10.0.1.11"], "binding:host_id": "n2" },
    { name: "island1", network_id: "island", fixed_ips: ["10.0.9.10"], "binding:host_id": "n2" },
  );
  for (const port of cloud.ports)
    Object.assign(port, { device_id: `vm-${port.name}`, project_id: `of-${port.network_id}` });
  cloud.ports[0].allowed_address_pairs = ["10.0.1.99"];
  cloud.routers.push({ name: "spread", distributed: true, interfaces: ["twin"] });
  return cloud;
}

let lab: Lab;
const on = (name: string) => lab.on(name);
beforeAll(async () => {
  lab = await Lab.up(metadataCloud(), { apply: true, hosts: ["nova"] });
  await Promise.all([on("nova").spawn([process.execPath, NOVA, SECRET]).waitForOutput("listening"), lab.lease()]);
});
afterAll(() => lab?.down());

async function ask(guest: string, path = "/", flags: string[] = [], address = IPV4) {
  const curl = ["curl", "--noproxy", "*", "-sg", "-m20", "-w", "\n%{http_code}", ...flags, `http://${address}${path}`];
  const lines = (await on(guest).try(curl)).stdout.split("\n");
  return { status: Number(lines.pop()), text: lines.join("\n") };
}

/** What Nova was sent. */
const seen = (...args: Parameters<typeof ask>) =>
  waitFor(async () => JSON.parse((await ask(...args)).text), `an answer for ${args[0]}`, 30);

const proxies = async (node: string) =>
  (await on(node).nucleon("metadata list")).metadata_proxies.map(
    ({ name, pid }: { name: string; pid: number }) => pid && name,
  );

test("each node runs the proxies of its own namespaces, and a second apply changes nothing", async () => {
  expect([await proxies("n1"), await proxies("n2")]).toEqual([["edge", "spread", "island"], ["spread"]]);
  expect((await lab.apply(metadataCloud())).flatMap(({ changes }) => changes)).toEqual([]);
  expect((await on("n1").nucleon("metadata show island")).metadata_agent.nova).toBe("http://nova:8775");
});

test.each([
  ["a central router", "web2", "of-web", "10.0.1.11"],
  ["that router's other subnet", "db1", "of-db", "10.0.2.10"],
  ["a distributed router, from the same address as another tenant's guest", "twin1", "of-twin", "10.0.1.11"],
  ["the DHCP namespace of a network without a router", "island1", "of-island", "10.0.9.10"],
])("Nova learns who asks through %s", async (_, guest, project, ip) => {
  expect(await seen(guest, "/openstack/latest/meta_data.json?a=b%20c")).toMatchObject({
    path: "/openstack/latest/meta_data.json?a=b%20c",
    headers: { "x-instance-id": `vm-${guest}`, "x-tenant-id": project, "x-forwarded-for": ip },
  });
});

test.each(["twin1", "island1"])("%s is known by its MAC at the link-local IPv6 address", async (guest) => {
  expect((await seen(guest, "/", [], IPV6)).headers["x-instance-id"]).toBe(`vm-${guest}`);
});

test("a lease leads to the proxy: by the router, or else by the DHCP server", async () => {
  const route = (nexthop: string) => ({ destination: `${IPV4}/32`, nexthop });
  expect((await on("web1").lease()).routes).toContainEqual(route("10.0.1.1"));
  expect((await on("island1").lease()).routes).toContainEqual(route("10.0.9.2"));
});

test.each(["web1", "island1"])("none of %s's own headers reaches Nova", async (guest) => {
  const { metadata_proxies } = await on("n1").nucleon("metadata list");
  const sent = {
    "X-Instance-ID": "vm-web2",
    "X-Tenant-ID": "other",
    "X-Forwarded-For": "10.0.1.11",
    "X-Neutron-Router-ID": metadata_proxies[1].id,
    "X-Neutron-Network-ID": metadata_proxies[2].id,
    "X-Metadata-Provider": "other",
  };
  const { headers } = await seen(
    guest,
    "/",
    Object.entries(sent).flatMap((pair) => ["-H", pair.join(": ")]),
  );
  expect(headers).toEqual((await seen(guest)).headers);
  expect(headers["x-instance-id"]).toBe(`vm-${guest}`);
});

test("a proxy opens no tunnel, in which a guest could write its headers", async () => {
  const flags = ["-X", "CONNECT", "--request-target", "nova:80", "-H", "Host: nova:80"];
  expect((await ask("web1", "/", flags)).status).toBe(405);
});

test("bodies and statuses pass unchanged", async () => {
  expect(await seen("web1", "/password", ["-d", "sëcret"])).toMatchObject({ method: "POST", body: "sëcret" });
  expect(await ask("web1", "/absent")).toEqual({ status: 404, text: "no such item" });
  await ask("web1", "/bytes", ["-o", "/run/bytes"]);
  const bytes = readFileSync(on("web1").path("/run/bytes"));
  expect(bytes.length === 200_000 && bytes.every((byte, at) => byte === at % 251)).toBe(true);
});

test.each([
  ["no Host header", ["--http1.0", "-H", "Host:"]],
  ["an IPv6 zone in its Host header", ["-H", `Host: ${IPV6}`]],
])("a request with %s is answered", async (_, flags) => {
  expect((await seen("web1", "/latest?a=b", flags)).path).toBe("/latest?a=b");
});

test("a proxy has less than 5 MB of memory to itself", async () => {
  const { metadata_proxies } = await on("n1").nucleon("metadata list");
  expect(metadata_proxies).toHaveLength(3);
  for (const { pid } of metadata_proxies) {
    const usage = await on("n1").run(`cat /proc/${pid}/smaps_rollup`);
    expect(Number(/^Anonymous: +(\d+) kB/m.exec(usage)?.[1])).toBeLessThan(5000);
  }
});

test("an address that is no port's own gets nothing", async () => {
  await on("web1").run("ip address add 10.0.1.99/24 dev eth0");
  const fromPair = ["--interface", "10.0.1.99"];
  await lab.apply(metadataCloud({ metadata_anti_spoofing: false }));
  expect(await ask("web1", "/", fromPair)).toEqual({
    status: 404,
    text: "No instance has the address 10.0.1.99 here.\n",
  });
  await lab.apply(metadataCloud());
  expect((await ask("web1", "/", [...fromPair, "-m1"])).status).toBe(0);
});

test("a proxy answers at the metadata address alone, and only it can open the agent's socket", async () => {
  const brief = ["-m2"];
  const answers = await Promise.all([
    ask("outside", "/", brief, "203.0.113.10:9697"),
    ask("web1", "/", brief, "10.0.1.1:9697"),
    ask("island1", "/", brief, "10.0.9.2"),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([0, 0, 0]);
  const { mode, uid } = statSync(on("n1").path("/var/lib/neutron/metadata_proxy"));
  expect([mode & 0o777, uid]).toEqual([0o600, 65534]);
});

test("a port's new instance is known at once, without a restart", async () => {
  const cloud = metadataCloud();
  cloud.ports[0].device_id = "vm-rebuilt";
  const [{ changes }] = await lab.apply(cloud);
  expect(changes.map(({ kind }: { kind: string }) => kind)).toEqual(["port"]);
  expect((await seen("web1")).headers["x-instance-id"]).toBe("vm-rebuilt");
});

test("a secret in an ini file is followed there, and copied nowhere", async () => {
  const write = (secret: string) => lab.file("metadata.ini", `[DEFAULT]\nmetadata_proxy_shared_secret = ${secret}\n`);
  const cloud = lab.file("plain.yaml", metadataCloud({ metadata_proxy_shared_secret: undefined }));
  const report = await on("n1").run(["nucleon", "apply", cloud, "--config-file", write("mistaken"), "--diff"]);
  expect((await ask("web1")).status).toBe(403);
  expect(report).not.toContain("mistaken");
  expect((await on("n1").try("grep -rl mistaken /var/lib/nucleon /var/lib/neutron")).stdout).toBe("");
  write(SECRET.replace("$", "$$$$"));
  expect((await ask("web1")).status).toBe(200);
});

test("over https, Nova's certificate is verified", async () => {
  const [cert, key] = [lab.file("nova.pem", ""), lab.file("nova.key", "")];
  const subject = ["-subj", "/CN=nova", "-addext", "subjectAltName=DNS:nova"];
  await on("nova").run([
    "openssl",
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    ...subject,
    "-out",
    cert,
    "-keyout",
    key,
  ]);
  await on("nova").spawn([process.execPath, NOVA, SECRET, cert, key]).waitForOutput("listening");
  const statusWith = async (options: object) => {
    const cloud = metadataCloud({ nova_metadata_protocol: "https", nova_metadata_port: 8776, ...options });
    await on("n1").nucleon(["apply", lab.file("https.yaml", cloud)]);
    return (await ask("web1")).status;
  };
  expect(await statusWith({ nova_metadata_insecure: true })).toBe(200);
  expect(await statusWith({ auth_ca_cert: cert })).toBe(200);
  expect(await statusWith({})).toBe(502);
});

test("dead processes are drift, and return; a proxy in the environment is never used", async () => {
  const { metadata_proxy, metadata_agent } = await on("n1").nucleon("metadata show edge");
  await on("n1").run(`kill -KILL ${metadata_proxy.pid} ${metadata_agent.pid}`);
  expect((await on("n1").tryNucleon("status")).status).toBe(3);
  const unused = `http://${on("nova").ip}:9`;
  const env = { http_proxy: unused, HTTP_PROXY: unused };
  await on("n1").nucleon(["apply", lab.file("again.yaml", metadataCloud())], { env });
  expect((await seen("web1")).headers["x-instance-id"]).toBe("vm-web1");
});

test("a haproxy that Neutron's agent left is replaced, and its files go", async () => {
  const n1 = on("n1");
  const { id, pid, namespace } = (await n1.nucleon("metadata show edge")).metadata_proxy;
  const file = `/var/lib/neutron/ns-metadata-proxy/${id}.conf`;
  mkdirSync(n1.path("/var/lib/neutron/ns-metadata-proxy"));
  const settings = [
    "mode http",
    "option forwardfor",
    "bind :::9697",
    "server metadata /var/lib/neutron/metadata_proxy",
  ];
  const header = `http-request set-header X-Neutron-Router-ID ${id}`;
  writeFileSync(
    n1.path(file),
    ["global", "daemon", "maxconn 1024", "listen listener", ...settings, header, ""].join("\n"),
  );
  await n1.run(`kill -KILL ${pid}`);
  await n1.run(["haproxy", "-f", file], { netns: namespace });
  // That one writes IPv4 as mapped IPv6, after whatever the guest wrote.
  const { headers } = await seen("web1", "/", ["-H", "X-Forwarded-For: 10.0.1.11"]);
  expect(headers).toMatchObject({ "x-instance-id": "vm-web1", "x-forwarded-for": "10.0.1.10" });

  await n1.nucleon("apply");
  expect((await n1.try(["pgrep", "-f", file])).stdout).toBe("");
  expect(existsSync(n1.path(file))).toBe(false);
  expect((await ask("web1")).status).toBe(200);
});

test("with force_metadata, a routed network is served by its DHCP server", async () => {
  await lab.apply(metadataCloud({ force_metadata: true, enable_metadata_proxy: false }));
  expect([await proxies("n1"), await proxies("n2")]).toEqual([["web", "db", "twin", "island"], []]);
  await on("web2").lease();
  expect((await seen("web2")).headers["x-instance-id"]).toBe("vm-web2");
});

test("a guest with security groups needs an egress rule, and with one is served in every pipeline", async () => {
  const secured = (security_group_rules: object[], agent = {}) => {
    const cloud = metadataCloud({ enable_isolated_metadata: false });
    Object.assign(cloud.config.agent, agent);
    cloud.subnets = cloud.subnets.filter(({ name }: { name: string }) => name !== "twin-v6");
    cloud.security_groups = [{ name: "booting", security_group_rules }];
    cloud.ports[3].security_groups = ["booting"];
    return cloud;
  };
  await lab.apply(secured([]));
  expect((await ask("twin1", "/", ["-m1"])).status).toBe(0);
  const rule = { direction: "egress", protocol: "tcp", port_range_min: 80, port_range_max: 80, remote_ip_prefix: IPV4 };
  for (const agent of [{}, { pipeline: "vpc" }, { pipeline: "vpc", enable_vpc_v2: true }]) {
    await lab.apply(secured([rule], agent), "--yes");
    await on("twin1").lease();
    expect((await seen("twin1")).headers["x-instance-id"]).toBe("vm-twin1");
  }
  // A router of flows has no namespace, so its network's DHCP server stands in.
  expect(await proxies("n1")).toEqual(["edge", "twin"]);
});

test("without nova_metadata_host, nothing of it stays", async () => {
  const [{ warnings }] = await lab.apply(metadataCloud({ nova_metadata_host: undefined }), "--yes");
  expect(warnings).toEqual([expect.stringContaining("does nothing without DEFAULT.nova_metadata_host")]);
  expect(await on("n1").run("ps -eo args")).not.toMatch(/haproxy|metadata serve/);
  expect(await on("n1").run("ls /var/lib/neutron")).not.toMatch(/^metadata/m);
  expect(await on("n1").sh("ip -all netns exec iptables-save; ip -all netns exec ip address")).not.toMatch(
    /169\.254\.169|a9fe/,
  );
  expect((await on("web2").lease()).routes).toEqual([]);
});
