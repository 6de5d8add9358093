// Runs on a lab's node. Each argument is a shell command, after which a daemon's cache must give what no cache gives.
import { execaSync } from "execa";
import { ProcessTable } from "../../../src/daemons/process-table.ts";
import { HostCache } from "../../../src/engine/host-cache.ts";
import { Exec } from "../../../src/exec/exec.ts";
import { IpLib } from "../../../src/ip-lib/ip-lib.ts";
import { OvsLib } from "../../../src/ovs-lib/ovs-lib.ts";
import { dumpMeters } from "../../../src/ovs-lib/requests.ts";
import { SwitchCache } from "../../../src/ovs-lib/switch-cache.ts";

const cache = new HostCache();

async function read(cached: boolean) {
  // A helper makes it use `ovsdb-client` and `ovs-ofctl`, in place of the held connections.
  const exec = cached ? new Exec() : new Exec(["env"], true);
  const ip = new IpLib(new Exec(), cached ? cache : undefined);
  const ovs = new OvsLib(exec, undefined, 10, cached ? cache.switch : new SwitchCache());
  const { bridges, ports } = await ovs.state();
  const meters = bridges.has("a") && (await ovs.request("a", dumpMeters()));
  const counts = bridges.has("a") && `${await ovs.countOurFlows("a")} ${await ovs.countOurFlows("a", 7)}`;
  const { links, addresses } = await ip.read(undefined, "addresses");
  const tails = (cached ? cache.processes() : new ProcessTable()).find("tail", "/run/followed");
  return { bridges, ports, links, addresses, namespaces: await ip.namespaces(), tails, meters, counts };
}

const entriesOf = (state: object): Map<string, unknown> =>
  new Map(
    Object.entries(state).flatMap(([name, part]) =>
      part instanceof Map
        ? [...part].map(([key, value]) => [`${name} ${key}`, value] as const)
        : [[name, part] as const],
    ),
  );

/** The kernel acts on a carrier a moment later, so two readings count only if the host stood still between them. */
async function readBoth() {
  for (;;) {
    const [before, cached, after] = [await read(false), await read(true), await read(false)];
    if (Bun.deepEquals(before, after)) return [entriesOf(cached), entriesOf(after)];
  }
}

let [last] = await readBoth();
for (const command of process.argv.slice(2)) {
  execaSync("sh", ["-ec", command]);
  const [cached, fresh] = await readBoth();
  const keys = [...new Set([...last.keys(), ...cached.keys(), ...fresh.keys()])];
  const changed = keys.filter((key) => !Bun.deepEquals(last.get(key), cached.get(key)));
  const stale = keys.filter((key) => !Bun.deepEquals(cached.get(key), fresh.get(key)));
  const copied = keys.filter((key) => key !== "tails" && !changed.includes(key) && last.get(key) !== cached.get(key));
  console.log(JSON.stringify({ command, hasChanged: changed.length > 0, stale, copied }));
  last = cached;
}
cache.close();
