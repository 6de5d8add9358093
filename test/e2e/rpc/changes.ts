// What the agents do as the cloud changes. Both nodes are nucleon's, and the router is central.
import { createHmac } from "node:crypto";
import { expect, test } from "vitest";
import { waitFor } from "../support/lab.ts";
import { Broker, Neutron } from "../support/neutron.ts";
import { FLOATING, GUESTS, OUTSIDE, SNAT } from "./cloud.ts";
import { expectToPullByMac } from "./pull.ts";
import { type Site, startPeer } from "./site.ts";

const LONG_WAIT = { seconds: 60 };

export function ovsTests(site: () => Site): void {
  test("a rule on an address group follows the group's addresses", async () => {
    const { neutron, id } = site();
    await site().make("address-groups", "friends", { name: "friends", addresses: ["192.0.2.0/24"] });
    await site().allow("friendly", { protocol: "tcp", remote_address_group_id: id.friends });
    const addresses = { addresses: [`${OUTSIDE}/32`] };
    await neutron.api("PUT", `address-groups/${id.friends}/add_addresses`, addresses);
    expect(await site().on("outside").tcp(FLOATING, 81, LONG_WAIT)).toBe(OUTSIDE);
    await neutron.api("PUT", `address-groups/${id.friends}/remove_addresses`, addresses);
    await site().closes("outside", FLOATING, 81);
    await neutron.api("DELETE", `security-group-rules/${id.friendly}`);
  });

  test("a port that leaves a group on one node loses its access on the other", async () => {
    const { neutron, id } = site();
    await site().make("security-groups", "other", { name: "other" });
    await neutron.update("ports", id.d, { security_groups: [id.other] });
    await site().closes("d", GUESTS.b.ip, 81);
    expect(await site().on("d").tcp(GUESTS.b.ip, 80, LONG_WAIT)).toBe(GUESTS.d.ip);
    await neutron.update("ports", id.d, { security_groups: [id.web] });
    expect(await site().on("d").tcp(GUESTS.b.ip, 81, LONG_WAIT)).toBe(GUESTS.d.ip);
  });

  test("a port is DOWN while it is disabled or unplugged", async () => {
    const { neutron, lab, id } = site();
    await neutron.update("ports", id.f, { admin_state_up: false });
    await site().becomes("ports", "f", "DOWN");
    expect(await lab.on("e").cannotPing(GUESTS.f.ip)).toBe(true);
    await neutron.update("ports", id.f, { admin_state_up: true });
    await site().becomes("ports", "f", "ACTIVE");
    await lab.unplug("f");
    await site().becomes("ports", "f", "DOWN");
    await lab.plug("f", "n2");
    await site().becomes("ports", "f", "ACTIVE");
    expect(await lab.on("e").ping(GUESTS.f.ip, LONG_WAIT)).toBe(true);
  });

  test("a port that an admin has bound is attached by its name, and stays bound when it is detached", async () => {
    const { neutron, id } = site();
    const n2 = site().on("n2");
    const [{ network_id }] = await neutron.list(`ports?id=${id.b}`);
    await site().make("ports", "app1", { name: "app1", network_id, security_groups: [id.web] });
    await n2.run("ip netns add app");
    expect((await n2.tryNucleon("port attach app1 --netns app")).error.hint).toContain("port set --host n2");
    await neutron.update("ports", id.app1, { "binding:host_id": "n2" });
    const { attachment } = await n2.nucleon("port attach app1 --netns app");
    expect(await n2.tcp(GUESTS.b.ip, 80, { netns: "app", ...LONG_WAIT })).toBe(attachment.addresses[0].split("/")[0]);
    await n2.nucleon("port detach app1");
    await site().becomes("ports", "app1", "DOWN");
    expect(await neutron.list(`ports?id=${id.app1}`)).toMatchObject([{ "binding:host_id": "n2" }]);
    await neutron.api("DELETE", `ports/${id.app1}`);
    await n2.run("ip netns del app");
  });

  test("the server finds one port by its MAC", async () => {
    const [port] = await site().neutron.list(`ports?id=${site().id.b}`);
    await expectToPullByMac(site().on("n2"), port);
  });

  test("a QoS policy reaches its port, follows its rules, and goes", async () => {
    const { neutron, id } = site();
    const rates = async () =>
      ((await site().on("n2").run("ovs-ofctl -O OpenFlow13 dump-meters br-int")).match(/rate=\d+/g) ?? []).join();
    await site().make("qos/policies", "slow", { name: "slow" });
    const limits = `qos/policies/${id.slow}/bandwidth_limit_rules`;
    await site().make(limits, "limit", { max_kbps: 4000 });
    await site().make(`qos/policies/${id.slow}/dscp_marking_rules`, "mark", { dscp_mark: 26 });
    await neutron.update("ports", id.f, { qos_policy_id: id.slow });
    await waitFor(async () => (await rates()) === "rate=4000");
    const capture = site().on("e").spawn("tcpdump -nvlc1 -i eth0 icmp[0]=0");
    await capture.waitForOutput("listening on");
    await site().on("e").ping(GUESTS.f.ip);
    await capture.waitForOutput(`tos 0x${(26 << 2).toString(16)}`);
    await neutron.update(limits, id.limit, { max_kbps: 2000 });
    await waitFor(async () => (await rates()) === "rate=2000");
    await neutron.update("ports", id.f, { qos_policy_id: null });
    await waitFor(async () => (await rates()) === "");
  });

  test("a guest keeps its connection through a live migration, and is gone with its port", async () => {
    const { neutron, lab, id } = site();
    const guest = await site().guest("mover", { node: "n1", network: "red", ip: "10.0.1.30" });
    await site().becomes("ports", "mover", "ACTIVE");
    await site().lease("mover", "10.0.1.30");
    expect(await guest.tcp(GUESTS.b.ip, 81, LONG_WAIT)).toBe("10.0.1.30");
    const stream = await guest.stream(GUESTS.b.ip, 81);
    const bindings = `ports/${id.mover}/bindings`;
    await neutron.api("POST", bindings, { binding: { host: "n2" } });
    await lab.plug("mover", "n2");
    await neutron.api("PUT", `${bindings}/n2/activate`);
    await neutron.api("DELETE", `${bindings}/n1`);
    expect(await lab.on("a").ping("10.0.1.30", LONG_WAIT)).toBe(true);
    expect(await stream.echoes(60)).toBe(true);
    await stream.close();
    await site().becomes("ports", "mover", "ACTIVE");
    await neutron.api("DELETE", `ports/${id.mover}`);
    await waitFor(() => guest.cannotPing(GUESTS.b.ip), "the guest to be cut off");
    await lab.unplug("mover");
    for (const node of ["n1", "n2"]) {
      const traces = async () => (await site().on(node).flows("br-tun")).filter((flow) => flow.includes("10.0.1.30"));
      await expect.poll(traces, { timeout: 30_000, interval: 500, message: node }).toEqual([]);
    }
  });
}

export function serviceTests(site: () => Site): void {
  test("DHCP follows a network, its subnets and its ports from creation to deletion", async () => {
    const { neutron, id } = site();
    const file = (name: string) =>
      site()
        .on("n1")
        .run(["cat", `/var/lib/neutron/dhcp/${id.brief}/${name}`]);
    await site().network("brief", "10.0.7.0/24");
    const fields = { network_id: id.brief, fixed_ips: [{ ip_address: "10.0.7.70" }], "binding:host_id": "n2" };
    await site().make("ports", "tenant", fields);
    await waitFor(async () => (await file("host")).includes("10.0.7.70"));
    await neutron.update("ports", id.tenant, { extra_dhcp_opts: [{ opt_name: "tftp-server", opt_value: "10.0.7.9" }] });
    await neutron.update("subnets", id["brief-v4"], { dns_nameservers: ["10.0.7.53"] });
    await waitFor(async () => (await file("opts")).match(/10\.0\.7\.(9|53)\b/g)?.length === 2);
    await neutron.api("DELETE", `ports/${id.tenant}`);
    await waitFor(async () => !(await file("host")).includes("10.0.7.70"));
    await neutron.update("networks", id.brief, { admin_state_up: false });
    await site().hasNamespace("n1", `qdhcp-${id.brief}`, false);
    await neutron.update("networks", id.brief, { admin_state_up: true });
    await site().hasNamespace("n1", `qdhcp-${id.brief}`);
    await neutron.api("DELETE", `subnets/${id["brief-v4"]}`);
    await site().hasNamespace("n1", `qdhcp-${id.brief}`, false);
    await neutron.api("DELETE", `networks/${id.brief}`);
  });

  test("a disabled DHCP agent stops serving, and starts again", async () => {
    const { neutron, id } = site();
    const agent = await site().agent("n1", "dhcp");
    for (const admin_state_up of [false, true]) {
      await neutron.update("agents", agent.id, { admin_state_up });
      await site().hasNamespace("n1", `qdhcp-${id.red}`, admin_state_up);
    }
    await site().lease("b", GUESTS.b.ip);
  });

  test("a floating IP and its status follow the API, and a router leaves and joins an agent", async () => {
    const { neutron, id } = site();
    await neutron.update("floatingips", id.fip, { port_id: null });
    await waitFor(async () => (await site().on("b").tcp(OUTSIDE, 80)) === SNAT, "SNAT to take the place");
    await site().becomes("floatingips", "fip", "DOWN");
    await neutron.update("floatingips", id.fip, { port_id: id.b });
    await site().becomes("floatingips", "fip", "ACTIVE");
    const hosted = `agents/${(await site().agent("n1", "l3")).id}/l3-routers`;
    await neutron.api("DELETE", `${hosted}/${id.router}`);
    await site().hasNamespace("n1", `qrouter-${id.router}`, false);
    await neutron.api("POST", hosted, { router_id: id.router });
    expect(await site().on("outside").tcp(FLOATING, 80, LONG_WAIT)).toBe(OUTSIDE);
  });

  test("l3.meter reports each packet once, across a restart, and a new rule counts", async () => {
    const { neutron, id } = site();
    const collector = await startPeer(
      neutron.host,
      neutron.configFlags(site().on("n1"), [])[1],
      "collect",
      "notifications",
    );
    await site().make("metering/metering-labels", "probe", { name: "probe" });
    const rule = { metering_label_id: id.probe, direction: "egress", source_ip_prefix: `${GUESTS.d.ip}/32` };
    await site().make("metering/metering-label-rules", "probe-rule", rule);
    await waitFor(async () => (await site().on("n1").nucleon("meter show probe")).metering_label.rules.length === 1);
    await site().settled("n1");
    const reports = () => collector.events.filter(({ label_id }) => label_id === id.probe);
    const total = (field: string) => reports().reduce((sum, report) => sum + report[field], 0);
    const send = () => site().on("d").run(`ping -c7 -i0.02 -s72 ${OUTSIDE}`);
    await send();
    await waitFor(() => total("pkts") >= 7);
    await site().daemon.n1.stop();
    await send();
    await site().start("n1", undefined, [`oslo_messaging_notifications.transport_url=${neutron.broker.url}`]);
    await waitFor(() => site().daemon.n1.stdout.split("connected to the broker").length > 2, "a second connection");
    await waitFor(() => total("pkts") >= 14 && reports().at(-1).pkts === 0);
    expect([total("pkts"), total("bytes")]).toEqual([14, 1400]);
    const { project_id } = await neutron.show("routers", id.router);
    expect(reports()[0]).toMatchObject({ event: "l3.meter", publisher: "metering.n1", host: "n1", project_id });
    await neutron.api("DELETE", `metering/metering-labels/${id.probe}`);
    await waitFor(async () => (await site().on("n1").nucleon("meter list")).metering_labels.length === 1);
    await collector.stop("SIGKILL");
  });

  test("a guest on another node gets its own metadata, whoever it claims to be", async () => {
    expect(await site().askNova("c")).toMatchObject({
      url: expect.stringContaining("/latest/meta-data"),
      "x-forwarded-for": GUESTS.c.ip,
      "x-instance-id": "vm-c",
      "x-instance-id-signature": createHmac("sha256", Neutron.METADATA_SECRET).update("vm-c").digest("hex"),
    });
  });
}

export function limitTests(site: () => Site): void {
  test("an unknown extension is named everywhere", async () => {
    const n1 = site().on("n1");
    const extra = site().lab.file("extra.ini", "[agent]\nextensions = log\n");
    await n1.nucleon(["apply", "--config-file", extra]);
    const named = ['extension "log"'];
    const logged = () => site().daemon.n1.events.map(({ message }) => message);
    await site().daemon.n1.signal("SIGHUP");
    await waitFor(() => named.every((text) => logged().some((line) => line.includes(text))), "the log to name them");
    for (const command of ["status", "rpc listen --check"]) {
      const { warnings } = await n1.tryNucleon(command);
      for (const text of named) expect(warnings).toContainEqual(expect.stringContaining(text));
    }
    await n1.nucleon(["apply", "--config-file", site().lab.file("extra.ini", "")]);
    await waitFor(async () => (await n1.nucleon("status")).warnings.length === 0, "the warnings to end");
  });

  test("a malformed message is logged and dropped, and a bad call is answered", async () => {
    const n2 = site().on("n2");
    await n2.nucleon(["rpc", "cast", "dhcp_agent", "port_update_end", '{"payload": {"port": 7}}', "--server", "n1"]);
    await site().daemon.n1.waitForOutput("dropped a message on dhcp_agent: port_update_end: payload.port is malformed");
    const { error } = await n2.tryNucleon("rpc call l3_agent no_such_thing --server n1");
    expect(error.message).toContain("NoSuchMethod");
    await site().settled("n1");
  });

  test("commands refuse the server's resources, and a second daemon", async () => {
    const n1 = site().on("n1");
    const file = site().lab.file("own.yaml", { networks: [{ name: "own" }] });
    for (const command of ["net add own", "net remove red", "l3 router remove router", `apply ${file}`])
      expect(await n1.tryNucleon(command), command).toMatchObject({
        status: 2,
        error: { code: "in-use", message: expect.stringContaining("belong to a Neutron server") },
      });
    expect((await n1.tryNucleon("rpc listen --once --agents ovs")).error.message).toContain("leaving out dhcp and l3");
    for (const command of ["rpc listen", "rpc listen --once", "rpc release"])
      expect((await n1.try(`nucleon ${command}`)).stderr, command).toContain("another nucleon daemon");
  });

  test("no password is in the log, the output or the stored state", async () => {
    const n1 = site().on("n1");
    const outputs = await Promise.all(
      ["status --diff", "options", "options --json", "rpc listen --check --diff"].map((command) =>
        n1.run(`nucleon ${command}`),
      ),
    );
    const files = await n1.sh("find /var/lib/nucleon /var/lib/neutron -type f -exec cat {} +");
    expect(files).toContain("DEFAULT.transport_url");
    const all = [...outputs, files, site().daemon.n1.stdout, site().daemon.n1.stderr].join();
    expect([Broker.PASSWORD, Neutron.METADATA_SECRET].filter((secret) => all.includes(secret))).toEqual([]);
  });
}
