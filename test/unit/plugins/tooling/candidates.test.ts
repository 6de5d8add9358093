import { expect, test } from "vitest";
import { builtInPlugins } from "../../../../bin/plugins.ts";
import pjson from "../../../../package.json" with { type: "json" };
import { candidatesFor } from "../../../../plugins/tooling/candidates.ts";
import { loadConfig } from "../../../../src/cli/main.ts";

const config = await loadConfig(pjson, await builtInPlugins());

test.each([
  ["l3 rou", ["route", "router"]],
  ["compl", ["completion"]],
  ["ansible ", ["install"]],
  ["net add web --no-d", ["--no-dhcp"]],
  ["net add web --check --che", []],
  ["net add web --cidr 10.0.0.0/24 --ci", ["--cidr"]],
  ["net add web --mtu ", []],
  ["iptables apply --ip-version ", ["4", "6"]],
  ["apply --unset ovs.local_", ["ovs.local_ip"]],
  ["rollback --when", []],
  ["lab exec n1 ping --", []],
  ["nothing here ", []],
])("%j offers %j", (line, words) => {
  expect(candidatesFor(config, line.split(" ")).map(({ word }) => word)).toEqual(words);
});
