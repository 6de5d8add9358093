import { dhcpOptionFaults, emptyModel, lines, noFacts, Problems, parseOptionName, render } from "nucleon/internal";
import { expect, test } from "vitest";
import { portSchema } from "../../../../plugins/rpc/wire/resources.ts";
import { describeNode, engine } from "../../support/cloud.ts";

const option = (opt_name: string, opt_value: string, ip_version: 4 | 6 = 4) => ({ opt_name, opt_value, ip_version });

const cloudOf = (ports: object[], network: object = {}, subnet: object = {}) => ({
  networks: [{ name: "a", ...network }],
  subnets: [{ id: "s", network_id: "a", cidr: "10.0.1.0/24", ...subnet }],
  ports: ports.map((port, at) => ({ id: `p${at}`, network_id: "a", fixed_ips: [`10.0.1.1${at}`], ...port })),
});

function filesOf({ desired }: Pick<ReturnType<typeof describeNode>, "desired">) {
  const [{ files, argv }] = desired.all("daemon");
  return { argv, ...Object.fromEntries(files.map(({ name, content }) => [name, lines(content)])) };
}

/** The same cloud as a server would give it, after `change` has put in what only a server can. */
function underServer(cloud: object, server: "nucleon" | undefined, change = (_ports) => {}) {
  const { model, node: alone } = describeNode(cloud);
  for (const port of model.cloud.ports) port["binding:host_id"] = "n1";
  change(model.cloud.ports);
  const problems = new Problems();
  const node = engine.nodeOf(
    { model: { ...model, serverDriven: true, server }, config: alone.config },
    noFacts(),
    problems,
  );
  const features = engine.features.filter(({ name }) => name === "dhcp");
  return { ...filesOf({ desired: render(features, node) }), warnings: problems.warnings };
}

test.each([
  ["tag:!iPXE, Bootfile-Name", "tag:!iPXE,bootfile-name"],
  ["tag:ipxe,tag:known,67", "tag:ipxe,tag:known,67"],
  ["nis+-domain", "nis+-domain"],
  ["tag:ipxe", undefined],
  ["set:x,67", undefined],
  ["tag:a b,67", undefined],
  ["67,x", undefined],
  ["mtu\n", undefined],
  ["tag:ipxe,\r67", undefined],
])("the name %s is read as %s", (text, name) => expect(parseOptionName(text)).toBe(name));

test.each([
  [[option("dns-server", "ns.example.org")], "not a list of addresses"],
  [[option("ntp-server", "fd00::1")], "not a list of addresses"],
  [[option("dns-server", "10.0.0.1", 6)], "not a list of addresses"],
  [[option("mtu", "70000")], "from 0 to 65535"],
  [[option("domain-search", "a.test b.test")], "not a list of domains"],
  [[option("121", "10.0.0.0/8")], "not a list of routes"],
  [[option("t1", "soon")], "not a time"],
  [[option("51", "60")], "server's own"],
  [[option("3", "00:01", 6)], "server's own"],
  [[option("0", "1")], "not a DHCP option"],
  [[option("67", "a"), option("bootfile-name", "b")], "given twice"],
  [[option("67", "x".repeat(255))], "do not fit"],
  [[option("224", "x".repeat(150)), option("225", "x".repeat(150))], "do not fit"],
  [[option("59", "é".repeat(200), 6)], "more than 255 bytes"],
])("what dnsmasq would drop or garble is refused: %j", (options, complaint) => {
  expect(dhcpOptionFaults(options)).toMatchObject([{ message: expect.stringContaining(complaint) }]);
});

test("options for different clients do not count against each other", () => {
  const long = "x".repeat(200);
  expect(dhcpOptionFaults([option("tag:!ipxe,67", long), option("tag:ipxe,67", long), option("59", long, 6)])).toEqual(
    [],
  );
});

test("a tagged option comes over RPC, and counts for its own port alone", () => {
  const extra_dhcp_opts = [option("tag:!ipxe,67", "loader"), option("mtu", "big"), option("tag:ipxe6,59", "u", 6)];
  const { port } = portSchema.parse({ id: "p", network_id: "a", mac_address: "fa:16:3e:00:00:01", extra_dhcp_opts });
  const { opts, warnings } = underServer(cloudOf([{}]), undefined, (ports) => {
    ports.find(({ id }) => id === "p0").extra_dhcp_opts = port.extra_dhcp_opts;
  });
  expect(opts.slice(-2)).toEqual(['tag:port-p0,tag:ipxe6,option6:59,"u"', 'tag:port-p0,tag:!ipxe,67,"loader"']);
  expect(warnings).toEqual([expect.stringMatching(/port p0.*left out.*"big"/)]);
});

test("a client id counts only if it is made of the port's own MAC, for InfiniBand", () => {
  const id = "ff:00:00:00:00:00:02:00:00:02:c9:00:fa:16:3e:03:00:00:00:01";
  const ports = [1, 2].map((n) => ({
    mac_address: `fa:16:3e:00:00:0${n}`,
    extra_dhcp_opts: [option("client-id", id)],
  }));
  expect(filesOf(describeNode(cloudOf(ports))).host.map((line) => line.split("id:")[1])).toEqual([id, "*"]);
});

test("no line is longer than dnsmasq reads at once", () => {
  const host_routes = Array.from({ length: 27 }, (_, n) => ({
    destination: `192.168.100.${100 + n}/32`,
    nexthop: "100.100.100.100",
  }));
  const described = describeNode(cloudOf([], {}, { cidr: "100.100.100.0/24", host_routes }));
  expect(filesOf(described).opts).toContainEqual(expect.stringMatching(/classless-static-route,20:c0:a8:64:64:64:/));
  expect(described.warnings.join()).toContain("576 bytes");
});

test("on a shared network a name stays with the owner, or else with the project that had it first", () => {
  const named = (dns_name: string, project_id: string) => ({ dns_name, project_id });
  const shared = { shared: true, project_id: "owner" };
  const hosts = (described) => filesOf(described).addn_hosts.map((line) => line.split(" ")[1]);
  const first = describeNode(cloudOf([{ project_id: "b" }, named("db", "a")], shared), { stored: emptyModel() });
  const ports = [named("db", "b"), named("db", "a"), named("www", "b"), named("www", "owner"), named("x.org", "b")];
  const later = describeNode(cloudOf(ports, shared), { stored: first.model });
  expect(hosts(later)).toEqual(["host-10-0-1-10", "db", "host-10-0-1-12", "www", "host-10-0-1-14"]);
  expect(later.warnings.filter((warning) => warning.includes("so it is called"))).toHaveLength(3);
});

test("under Neutron the gateway wins over a default host route, names are assigned, and nothing is forwarded", () => {
  const subnet = { host_routes: [{ destination: "0.0.0.0/0", nexthop: "10.0.1.9" }] };
  const { opts, host, argv } = underServer(cloudOf([{ dns_name: "web" }], {}, subnet), undefined, (ports) => {
    for (const port of ports) {
      const hostname = port.dns_name ?? "dhcp";
      port.dns_assignment = [{ ip_address: port.fixed_ips[0].ip_address, hostname, fqdn: `${hostname}.example.org` }];
    }
  });
  expect(opts).toContain("tag:subnet-s,option:router,10.0.1.1");
  expect(host[0]).toContain(",web.example.org.,");
  expect(argv).toEqual(expect.arrayContaining(["--domain=example.org", "--no-resolv"]));
  const routers = (...given: Parameters<typeof underServer>) => underServer(...given).opts.join();
  expect(routers(cloudOf([], {}, subnet), "nucleon")).toContain("router,10.0.1.9");
  expect(routers(cloudOf([], {}, { ...subnet, gateway_ip: null }), undefined)).toContain("router,10.0.1.9");
});

test("a DHCP port that waits for an agent is not announced as a name server", () => {
  const { opts } = underServer(cloudOf([{}, {}]), "nucleon", (ports) => {
    const others = ports.filter(({ derived }) => !derived);
    for (const port of others) Object.assign(port, { device_owner: "network:dhcp", "binding:host_id": "n2" });
    others[0].device_id = "reserved_dhcp_port";
  });
  expect(opts).toContain("tag:subnet-s,option:dns-server,10.0.1.2,10.0.1.11");
});

test("routes to a network's many other subnets never crowd out the ones that were asked for", () => {
  const cloud = cloudOf([], {}, { host_routes: [{ destination: "192.168.0.0/16", nexthop: "10.0.1.9" }] });
  for (let n = 0; n < 50; n++) cloud.subnets.push({ id: `s${n}`, network_id: "a", cidr: `10.1.${n}.0/24` });
  const described = describeNode(cloud);
  expect([described.errors, described.warnings]).toEqual([[], []]);
  expect(filesOf(described).opts).toContainEqual(
    expect.stringMatching(/^tag:subnet-s,option:classless.*,0.0.0.0,192.168.0.0.16,10.0.1.9,0.0.0.0.0,10.0.1.1$/),
  );
});

test("a long host name leaves less room for options", () => {
  const options = [option("root-path", "x".repeat(220))];
  expect([undefined, "n".repeat(60)].map((name) => dhcpOptionFaults(options, name).length)).toEqual([0, 1]);
});
