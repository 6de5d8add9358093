import { mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lab, type Machine, ROOT } from "./support/lab.ts";

const EXAMPLE_RULES = join(ROOT, "examples/rules.yaml");

let lab: Lab;
beforeAll(async () => {
  lab = await Lab.up(undefined, { hosts: ["nft", "legacy", "client"] });
});
afterAll(() => lab?.down());

const dumpOf = (table: string, ...lines: string[]) => [`*${table}`, ...lines, "COMMIT", ""].join("\n");

describe.each(["nft", "legacy"])("with the %s back end", (backEnd) => {
  let host: Machine;
  let env: Record<string, string>;
  let count = 0;

  beforeAll(async () => {
    host = lab.on(backEnd);
    const bin = join(lab.dir, backEnd);
    const program = realpathSync(await host.sh(`command -v xtables-${backEnd}-multi`));
    mkdirSync(bin);
    for (const name of ["iptables", "ip6tables"])
      for (const suffix of ["", "-save", "-restore"]) symlinkSync(program, join(bin, name + suffix));
    env = { PATH: `${bin}:/run/lab/bin:/usr/sbin:/usr/bin:/sbin:/bin` };
    expect(await host.run("iptables --version", { env })).toContain(backEnd === "nft" ? "nf_tables" : "legacy");
  });

  /** The host's own tables, or those of a namespace. */
  function tablesOf(netns?: string) {
    const place = netns ? ["--netns", netns] : [];
    const sh = (script: string) => host.sh(script, { env, netns });
    const nucleon = (args: string[], input?: string) =>
      host.tryNucleon(["iptables", ...args, ...place], { env, input });
    const attempt = (file: string | object, ...flags: string[]) =>
      nucleon(["apply", "-", ...flags], typeof file === "string" ? file : JSON.stringify(file, null, 1));
    const succeeding = async (result) => {
      expect((await result).error).toBeUndefined();
      return result;
    };
    return {
      sh,
      attempt,
      nucleon: (...args: string[]) => succeeding(nucleon(args)),
      apply: (file: string | object, ...flags: string[]) => succeeding(attempt(file, ...flags)),
      rules: async (chain: string, table = "filter") => (await sh(`iptables -t ${table} -S ${chain}`)).split("\n"),
      /** What both IP versions hold. A built-in chain that accepts is as good as absent. */
      async contents() {
        let table = "";
        const lines = (await sh("iptables-save; ip6tables-save | sed 's/^[*]/*6/'")).split("\n").flatMap((line) => {
          if (line.startsWith("*")) table = line;
          return /^(-A|:\S+ (-|DROP))/.test(line) ? [`${table} ${line.replace(/ \[\d+:\d+\]$/, "")}`] : [];
        });
        const chainOf = (line: string) => line.replace(/^(\S+ (-A )?\S+).*/, "$1");
        return lines.sort((a, b) => chainOf(a).localeCompare(chainOf(b)));
      },
    };
  }

  async function freshTables() {
    const netns = `ns${++count}`;
    await host.sh(`ip netns add ${netns}; ip -n ${netns} link set lo up`);
    return tablesOf(netns);
  }

  test("the example filters real packets, beside another program's rules, and goes without a trace", async () => {
    const tables = tablesOf();
    const client = lab.on("client");
    await tables.sh("iptables -N other; iptables -A other -j RETURN; iptables -A INPUT -j other");
    await tables.sh("ip address add 10.7.0.1/24 dev mgmt0");
    const before = await tables.contents();
    await host.listen(22);

    expect((await tables.nucleon("apply", EXAMPLE_RULES, "--check")).changed).toBe(true);
    expect(await tables.contents()).toEqual(before);
    expect(await host.run("ls /var/lib/nucleon")).toBe("");

    await tables.nucleon("apply", EXAMPLE_RULES);
    expect(await tables.contents()).toEqual(
      expect.arrayContaining([
        ...before,
        "*filter -A web-INPUT -p tcp -m tcp --dport 22 -j web-ssh",
        "*filter -A FORWARD -j neutron-filter-top",
        "*filter -A neutron-filter-top -j web-local",
        "*nat -A POSTROUTING -j neutron-postrouting-bottom",
        "*nat -A neutron-postrouting-bottom -j web-snat",
        "*nat -A web-snat -j web-float-snat",
        "*6filter -A web-INPUT -p ipv6-icmp -j ACCEPT",
      ]),
    );
    await client.run("ip address replace 10.7.0.2/24 dev mgmt0");
    await client.run("ip neighbour flush all");
    expect(await client.tcp(host.ip, 22)).toBe(client.ip);
    expect(await client.tcp("10.7.0.1", 22, { seconds: 1 })).toBeUndefined();
    const [{ chains }] = (await tables.nucleon("show")).rule_sets;
    const drop = chains.find(({ name }) => name === "web-ssh").rules[1];
    expect([drop.rule, drop.packets > 0]).toEqual(["-j DROP", true]);
    expect((await tables.nucleon("apply", EXAMPLE_RULES)).changed).toBe(false);

    await tables.sh("iptables -F web-ssh; iptables -D INPUT -j web-INPUT");
    expect((await host.tryNucleon("status", { env })).status).toBe(3);
    await host.nucleon("apply", { env });
    expect(await client.tcp("10.7.0.1", 22, { seconds: 1 })).toBeUndefined();

    await tables.nucleon("remove", EXAMPLE_RULES);
    expect(await client.tcp("10.7.0.1", 22)).toBe("10.7.0.2");
    expect(await tables.contents()).toEqual(before);
    expect((await tables.nucleon("remove", EXAMPLE_RULES)).changed).toBe(false);
    await tables.sh("ip address del 10.7.0.1/24 dev mgmt0");
  });

  test("the security table applies, and so does what `iptables -S` prints of each table", async () => {
    const [source, copy] = [await freshTables(), await freshTables()];
    await source.sh(`iptables -N ssh; iptables -A ssh -m comment --comment "a -c 1 2 b" -j ACCEPT
      iptables -A INPUT -p tcp --dport 22 -j ssh; iptables -P FORWARD DROP
      iptables -t nat -A POSTROUTING -s 10.0.0.0/8 -j MASQUERADE; iptables -t raw -A OUTPUT -p udp -j NOTRACK
      iptables -t security -N direct; iptables -t security -A OUTPUT -j direct; iptables -t security -A direct -p icmp -j DROP`);
    const listings: [string, ...string[]][] = [
      [await source.sh("iptables -v -S")],
      [await source.sh("iptables -t nat -S; iptables -t raw -S")],
      [await source.sh("iptables -t security -S"), "--table", "security"],
    ];
    const pings = () => copy.sh("ping -c1 -W1 127.0.0.1 >/dev/null 2>&1 && echo yes || echo no");
    expect(await pings()).toBe("yes");
    for (const listing of listings) await copy.apply(...listing);
    for (const listing of listings) expect((await copy.apply(...listing)).changed).toBe(false);
    const listed = await copy.contents();
    expect(listed).toEqual(
      expect.arrayContaining([
        "*filter :FORWARD DROP",
        '*filter -A ssh -m comment --comment "a -c 1 2 b" -j ACCEPT',
        "*nat -A nucleon-POSTROUTING -s 10.0.0.0/8 -j MASQUERADE",
      ]),
    );
    expect(await pings()).toBe("no");
    await copy.nucleon("remove", "--wrap-name", "nucleon");
    expect(await copy.contents()).toEqual([]);
    await copy.apply(await source.sh("iptables-save"));
    expect((await copy.contents()).sort()).toEqual(listed.sort());
  });

  test("rules that iptables normalizes give no second change, and text stays text", async () => {
    const tables = await freshTables();
    const comment = `it's "$x", -j DROP \\ #1`;
    const file = {
      ipv4: {
        filter: {
          INPUT: [
            "-j ACCEPT -s 10.0.0.5/24 -p icmp --icmp-type echo-request",
            "--source=10.0.0.1,10.0.0.2 -d10.1.0.0/255.255.0.0 -p 6 --dport 22 -j REJECT",
            `-m comment --comment ${JSON.stringify(comment)}`,
            "-6 -s ::1 -j DROP",
          ],
        },
        mangle: { PREROUTING: ["-j MARK --set-mark 5"] },
        raw: { OUTPUT: ["-p udp -j NOTRACK"] },
      },
      ipv6: { filter: { FORWARD: ["-s 2001:0DB8:0:0::1 -p icmpv6 -j ACCEPT"] } },
    };
    await tables.apply(file);
    expect((await tables.rules("nucleon-INPUT")).slice(1)).toEqual([
      "-A nucleon-INPUT -s 10.0.0.0/24 -p icmp -m icmp --icmp-type 8 -j ACCEPT",
      ...[1, 2].map(
        (n) =>
          `-A nucleon-INPUT -s 10.0.0.${n}/32 -d 10.1.0.0/16 -p tcp -m tcp --dport 22 -j REJECT --reject-with icmp-port-unreachable`,
      ),
      `-A nucleon-INPUT -m comment --comment "it\\'s \\"$x\\", -j DROP \\\\ #1"`,
    ]);
    expect((await tables.apply(file)).changed).toBe(false);

    const contents = await tables.contents();
    await tables.apply(await tables.sh("iptables-save"));
    expect(await tables.contents()).toEqual(contents);
  });

  test("counters survive an insertion, a move, and a rewrite of the whole chain", async () => {
    const tables = await freshTables();
    const counted = "-p icmp --icmp-type echo-request";
    const filler = (n: number) => Array.from({ length: n }, (_, port) => `-p udp --dport ${port + 1} -j DROP`);
    await tables.apply({ ipv4: { filter: { INPUT: [counted, ...filler(2)] } } });
    await tables.sh("ping -c 3 -i 0.01 127.0.0.1");
    for (const INPUT of [
      ["-p sctp", counted, ...filler(2)],
      [...filler(2), counted],
      [...filler(300), counted],
    ]) {
      await tables.apply({ ipv4: { filter: { INPUT } } });
      expect(await tables.sh("iptables-save -c")).toContain("[3:252] -A nucleon-INPUT -p icmp");
      expect(await tables.rules("nucleon-INPUT")).toHaveLength(INPUT.length + 1);
    }
  });

  test("a bad rule in the last table changes no table, and is traced to its line", async () => {
    const tables = await freshTables();
    await tables.apply({ ipv4: { raw: { OUTPUT: ["-p udp"] } } });
    const before = await tables.contents();
    const fileWith = (rule: string) =>
      `ipv4:\n  raw:\n    OUTPUT: [-p tcp]\n  nat:\n    snat: [-j MASQUERADE]\nipv6:\n  filter:\n    INPUT:\n      - -p udp\n      - ${rule}\n`;

    for (const flags of [[], ["--check"]]) {
      const { status, error } = await tables.attempt(fileWith("-p tcp --dport 99999"), ...flags);
      expect([status, error.message]).toEqual([2, expect.stringMatching(/^\(standard input\):10:9 .*99999/)]);
    }
    expect(await tables.attempt({ ipv4: { filter: { INPUT: ["-j ssh"], ssh: [] } } })).toMatchObject({
      status: 2,
      error: { hint: expect.stringContaining("write $ssh") },
    });
    // This one parses, and only the kernel refuses it.
    expect((await tables.attempt(fileWith("-j MASQUERADE"))).status).toBe(backEnd === "nft" ? 2 : 1);
    expect(await tables.contents()).toEqual(before);
    expect((await tables.apply({ ipv4: { raw: { OUTPUT: ["-p udp"] } } })).changed).toBe(false);
  });

  test("a dump keeps its chains' names, shares them with others, and covers one IP version", async () => {
    const tables = await freshTables();
    await tables.sh("iptables -N common; iptables -A common -p udp -j ACCEPT; iptables -A common -p tcp -j DROP");
    const before = await tables.contents();
    const common = [":common - [0:0]", ":mine - [0:0]", "-A INPUT -j common", "-A mine -p tcp --dport 1"];
    await tables.apply(dumpOf("filter", ...common, "-A common -j mine"));
    await tables.apply(dumpOf("filter", ...common, "-A common -j mine", "-A common -p udp -j ACCEPT"));
    await tables.apply(dumpOf("filter", "-A INPUT -s ::2/128 -j DROP"));
    expect(await tables.rules("common")).toEqual([
      "-N common",
      ...["-j mine", "-p udp -j ACCEPT", "-p tcp -j DROP"].map((rule) => `-A common ${rule}`),
    ]);
    expect(await tables.contents()).toContain("*6filter -A nucleon-INPUT -s ::2/128 -j DROP");
    expect((await tables.attempt(dumpOf("filter", ":mine -"), "--wrap-name", "b")).error.message).toMatch(
      /mine belongs to/,
    );
    await tables.nucleon("remove");
    expect(await tables.contents()).toEqual(before);
  });

  test("a policy is restored with the last rule set that set it, and two cannot disagree", async () => {
    const tables = await freshTables();
    await tables.sh("iptables -P OUTPUT DROP");
    const policies = async () => (await tables.sh("iptables -S | grep ^-P | cut -d' ' -f3")).split("\n");
    const file = dumpOf("filter", ":FORWARD DROP [0:0]", ":OUTPUT ACCEPT [0:0]", "-A FORWARD -p tcp -j ACCEPT");
    await tables.apply(file, "--wrap-name", "a");
    await tables.apply(file, "--wrap-name", "b");
    const refused = await tables.attempt(dumpOf("filter", ":FORWARD ACCEPT [0:0]"), "--wrap-name", "c");
    expect([refused.status, refused.error.message]).toEqual([
      2,
      expect.stringMatching(/:2: .* policy DROP, not ACCEPT/),
    ]);

    await tables.nucleon("remove", "--wrap-name", "a");
    expect(await policies()).toEqual(["ACCEPT", "DROP", "ACCEPT"]);
    expect((await tables.apply(file, "--wrap-name", "b")).changed).toBe(false);
    await tables.nucleon("remove", "--wrap-name", "b");
    expect(await tables.contents()).toEqual(["*filter :OUTPUT DROP"]);
  });

  test("any sequence of files ends as the last one alone", async () => {
    const rules = fc.array(fc.constantFrom("-p tcp --dport 1", "-p tcp -m tcp --dport 1", "-s 10.0.0.1", "-j ACCEPT"), {
      maxLength: 5,
    });
    const table = fc
      .record({
        name: fc.constantFrom("filter", "nat"),
        policy: fc.constantFrom("-", "ACCEPT", "DROP"),
        own: fc.constantFrom("x", "nucleon-y"),
        first: rules,
        second: rules,
      })
      .map(({ name, policy, own, first, second }) =>
        dumpOf(
          name,
          `:INPUT ${name === "nat" ? "ACCEPT" : policy}`,
          ...(second.length > 0 ? [`:${own} -`, `-A OUTPUT -j ${own}`] : []),
          ...first.map((rule) => `-A INPUT ${rule}`),
          ...second.map((rule) => `-A ${own} ${rule}`),
        ),
      );
    const worn = await freshTables();
    for (const file of fc.sample(table, { seed: 2, numRuns: 8 })) {
      const fresh = await freshTables();
      await worn.apply(file);
      await fresh.apply(file);
      expect(await worn.contents(), file).toEqual(await fresh.contents());
    }
  });
});

test("a namespace that is not there is an error, and rule sets return after a reboot", async () => {
  const client = lab.on("client");
  const missing = await client.tryNucleon(["iptables", "apply", EXAMPLE_RULES, "--netns", "nowhere"]);
  expect(missing).toMatchObject({ status: 2, error: { code: "not-found" } });

  await client.nucleon(["iptables", "apply", EXAMPLE_RULES]);
  await client.nucleon(["iptables", "apply", EXAMPLE_RULES, "--wrap-name", "second"]);
  const before = await client.snapshot();
  await client.reboot();
  await client.nucleon("apply");
  expect((await client.snapshot()).host.iptables).toEqual(before.host.iptables);
  await client.nucleon("teardown --yes");
  expect((await client.snapshot()).host.iptables).toEqual({ ipv4: {}, ipv6: {} });
});

test("a router's rule set clears what another agent left under its wrap name, in every table", async () => {
  const n1 = lab.on("n1");
  const netns = "qrouter-r1";
  const left = (table: string, rule: string) =>
    dumpOf(
      table,
      ":neutron-l3-agent-scope -",
      "-A FORWARD -j neutron-l3-agent-scope",
      `-A neutron-l3-agent-scope ${rule}`,
      "-A FORWARD -p sctp",
    );
  await n1.run(["ip", "netns", "add", netns]);
  for (const program of ["iptables-restore", "ip6tables-restore"])
    await n1.run(program, {
      netns,
      input: left("mangle", "-j MARK --set-mark 1") + left("filter", "-m mark ! --mark 1 -j DROP"),
    });
  const cloud = {
    config: { ovs: { bridge_mappings: "physnet1:br-ex" } },
    networks: [
      {
        name: "public",
        "provider:network_type": "flat",
        "provider:physical_network": "physnet1",
        "router:external": true,
      },
    ],
    subnets: [{ network_id: "public", name: "v4", cidr: "203.0.113.0/24", enable_dhcp: false }],
    routers: [{ id: "r1", external_gateway_info: { network_id: "public" } }],
  };
  await lab.apply(cloud);
  const rules = await n1.sh("iptables-save; ip6tables-save", { netns });
  expect(rules).not.toContain("-A neutron-l3-agent-scope");
  expect(rules.match(/-p sctp/g)).toHaveLength(4);
  expect(await lab.apply(cloud)).toMatchObject([{ changed: false }]);
});
