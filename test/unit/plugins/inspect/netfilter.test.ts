import { parseDump } from "nucleon/internal";
import { expect, test } from "vitest";
import { FORWARD, Netfilter, PREROUTING } from "../../../../plugins/inspect/trace/netfilter.ts";
import { PACKET } from "./packet.ts";

async function through(tables: Record<string, string[]>) {
  const text = Object.entries(tables).flatMap(([name, rows]) => [`*${name}`, ...rows, "COMMIT"]);
  const state = {
    packet: PACKET,
    original: PACKET,
    inDevice: "qr-1",
    outDevice: "qg-2",
    mark: 0,
    isTracked: true,
    ownAddresses: ["10.0.1.1/24"],
    inSet: async (name: string, ip: string) => name === "web" && ip === PACKET.src,
  };
  const addressOn = (device?: string) => (device === "qr-1" ? "10.0.1.1" : "203.0.113.10");
  const filter = new Netfilter({ add() {}, translate() {} }, "here", parseDump(text.join("\n")), state, addressOn);
  return { verdict: (await filter.pass([...PREROUTING, ...FORWARD]))?.verdict, ...state.packet };
}

test.each([
  ["-s 10.0.1.0/24 ! -d 10.0.3.0/24 -i qr-+ -o qg-2", "dropped"],
  ["! -s 10.0.1.0/24", undefined],
  ["-p udp", undefined],
  ["-p tcp -m multiport --dports 22,70:90", "dropped"],
  ["-p tcp -m tcp ! --dport 80", undefined],
  ["-p tcp -m tcp --tcp-flags FIN,SYN,RST,ACK SYN", "dropped"],
  ["-p tcp -m tcp --tcp-flags ACK ACK", undefined],
  ["-m conntrack --ctstate RELATED,ESTABLISHED", undefined],
  ["-m set --match-set web src", "dropped"],
  ["-m set --match-set web dst", undefined],
  ["-m addrtype --dst-type LOCAL", undefined],
  ['-m comment --comment "-p udp"', "dropped"],
  ["-m connmark --mark 0x1", "unknown"],
  ["-m recent --rcheck --name x", "unknown"],
  ["-p udp -m recent --rcheck", undefined],
  ["-s 10.0.0.10/255.255.0.255", "unknown"],
])("%s -j DROP: %s", async (matches, verdict) => {
  expect((await through({ filter: [`-A FORWARD ${matches} -j DROP`] })).verdict).toBe(verdict);
});

test.each([
  [
    "a jump comes back",
    [":a -", "-A FORWARD -j a", "-A FORWARD -j DROP", "-A a -j RETURN", "-A a -j ACCEPT"],
    "dropped",
  ],
  ["a goto does not", [":a -", "-A FORWARD -g a", "-A FORWARD -j DROP"], undefined],
  ["the policy has the last word", [":FORWARD DROP", "-A FORWARD -m recent --set -j LOG"], "dropped"],
  ["a queue may do anything", ["-A FORWARD -j NFQUEUE --queue-num 1"], "unknown"],
])("%s", async (_, filter, verdict) => {
  expect((await through({ filter })).verdict).toBe(verdict);
});

test.each([
  ["PREROUTING -j DNAT --to-destination 10.9.0.1-10.9.0.5:8080", { dst: "10.9.0.1", dstPort: 8080 }],
  ["PREROUTING -j DNAT --to-destination 10.9.0.1:9000-9009/77", { dst: "10.9.0.1", dstPort: 9003 }],
  ["PREROUTING -j DNAT --to-destination :81", { dst: PACKET.dst, dstPort: 81 }],
  ["PREROUTING -j REDIRECT --to-ports 9697", { dst: "10.0.1.1", dstPort: 9697 }],
  ["POSTROUTING -j MASQUERADE", { src: "203.0.113.10", srcPort: PACKET.srcPort }],
])("%s translates, unless the packet is not tracked", async (rule, changed) => {
  const nat = [`-A ${rule}`];
  expect(await through({ nat })).toMatchObject(changed);
  expect(await through({ nat, raw: ["-A PREROUTING -j CT --notrack"] })).toMatchObject(PACKET);
});

test("a later hook sees the mark and the translation of an earlier one", async () => {
  const nat = [
    "-A PREROUTING -j MARK --set-xmark 0x2/0xffff",
    "-A PREROUTING -j DNAT --to-destination 10.9.0.1",
    "-A POSTROUTING -m mark --mark 0x2/0xff -m conntrack --ctstate DNAT --ctorigdst 10.0.2.10 -j SNAT --to-source 10.9.0.9",
  ];
  expect(await through({ nat })).toMatchObject({ src: "10.9.0.9", dst: "10.9.0.1" });
});
