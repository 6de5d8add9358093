import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Background, DATAPATH, EXAMPLE, type Lab, type Machine, waitFor } from "../support/lab.ts";
import { busyLab, cloudWithTenants, expectUndisturbed } from "./bystanders.ts";

const STATE = "/var/lib/nucleon";
/** How to cause each fault, and how to end it. */
const DISK_FAULTS = {
  full: [`cat /dev/zero >${STATE}/filler || true`, `rm ${STATE}/filler`],
  "read-only": [`mount -o remount,bind,ro ${STATE}`, `mount -o remount,bind,rw ${STATE}`],
};

let lab: Lab;
let n1: Machine;

const hasNoDrift = async () => (await n1.tryNucleon("status")).status === 0;
const routers = async () => (await n1.nucleon("l3 router list")).routers.length;

beforeAll(async () => {
  lab = await busyLab();
  n1 = lab.on("n1");
  await n1.sh(
    `cp -a ${STATE} /run/state; mount -t tmpfs -o size=1m,mode=700 small ${STATE}; cp -a /run/state/. ${STATE}`,
  );
});
afterAll(() => lab?.down());

test.each(Object.entries(DISK_FAULTS))("a %s state folder stops a change, but not a repair", async (_, [into, out]) => {
  const before = await n1.snapshot();
  await n1.sh(into);
  await expectUndisturbed(lab, async () => {
    expect(await n1.tryNucleon("net add more --cidr 10.0.9.0/24")).toMatchObject({
      status: 1,
      error: { code: "state-unusable", message: expect.stringMatching(/ENOSPC|EROFS/) },
    });
  });
  expect(await n1.snapshot()).toEqual(before);

  await n1.run(`ip netns delete qrouter-${(await n1.nucleon("l3 router show edge")).router.id}`);
  expect((await n1.nucleon("apply")).warnings).toEqual([expect.stringContaining("cannot use the state folder")]);
  expect(await n1.snapshot()).toEqual(before);
  await n1.sh(out);
  expect((await n1.nucleon("apply")).changed).toBe(false);
});

test.each(Object.entries(DISK_FAULTS))(
  "a %s state folder does not keep an unconfirmed change",
  async (_, [into, out]) => {
    const before = await n1.snapshot();
    await n1.nucleon("net add unconfirmed --cidr 10.0.9.0/24 --confirm-timeout 600");
    // As a reboot would; an open log also keeps the folder from turning read-only.
    await n1.sh("pid=$(pgrep -f 'when-du[e]'); kill $pid; while [ -e /proc/$pid/fd/1 ]; do sleep 0.02; done");
    // The time runs out while nothing watches it, however long the steps above took.
    const record = n1.path(`${STATE}/unconfirmed.json`);
    writeFileSync(record, readFileSync(record, "utf8").replace(/"deadline": ?\d+/, `"deadline":${Date.now()}`));
    await n1.sh(into);
    await n1.nucleon("apply");
    await expect.poll(() => n1.snapshot(), { timeout: 30_000, interval: 500 }).toEqual(before);
    expect((await n1.tryNucleon("confirm")).error.message).toContain("being undone");

    await n1.restartSwitch();
    expect((await n1.nucleon("apply")).warnings).toContainEqual(expect.stringContaining("undone on the host alone"));
    expect([await n1.snapshot(), await hasNoDrift()]).toEqual([before, true]);
    await n1.sh(out);
    await waitFor(async () => (await n1.nucleon("status")).confirm_by === undefined);
    expect([(await n1.nucleon("apply")).changed, await n1.snapshot()]).toEqual([false, before]);
  },
);

test.each(["model", "ledger"])(
  "a cut-off %s.json is named and deletes nothing; the hint's cure works",
  async (name) => {
    const before = await n1.snapshot();
    const path = `${STATE}/${name}.json`;
    await expectUndisturbed(lab, async () => {
      truncateSync(n1.path(path), readFileSync(n1.path(path)).length >> 1);
      for (const command of [["apply"], ["apply", EXAMPLE], ["teardown", "--yes"]])
        expect(await n1.tryNucleon(command)).toMatchObject({
          status: 1,
          error: { code: "state-unusable", message: expect.stringContaining(path) },
        });
      await n1.run(["mv", path, "/run"]);
      await n1.nucleon(["apply", EXAMPLE]);
    });
    expect(await n1.snapshot()).toEqual(before);
  },
);

test("a lost model is never taken for an empty one, not even to undo a run that fails", async () => {
  await expectUndisturbed(lab, async () => {
    await n1.run(`rm ${STATE}/model.json`);
    for (const command of ["apply", "status", "net add more"])
      expect((await n1.tryNucleon(command)).error.message).toContain("model.json is missing");
    const more = lab.file("more.yaml", cloudWithTenants([1]));
    expect((await n1.tryNucleon(["apply", more], lab.standIn("dnsmasq", "exit 1"))).status).toBe(1);
    await n1.nucleon(["apply", EXAMPLE]);
  });
});

test("nor is a state folder that is lost altogether", async () => {
  await expectUndisturbed(lab, async () => {
    await n1.sh(`rm ${STATE}/*.json`);
    expect((await n1.tryNucleon("net add more --type local")).error).toMatchObject({
      code: "state-unusable",
      message: expect.stringContaining("bridges that nucleon set up"),
    });
    await n1.nucleon(["apply", EXAMPLE]);
  });
});

describe("under apply --watch", () => {
  let daemon: Background;
  const write = (...tenants: number[]) => lab.file("watched.yaml", cloudWithTenants(tenants));

  beforeAll(async () => {
    daemon = n1.spawn(["nucleon", "apply", write(), "--watch", "--json"]);
    await daemon.waitForOutput('"ready"');
  });

  test("a killed dnsmasq comes back and gives leases", async () => {
    await expectUndisturbed(lab, async () => {
      for (const { pid } of (await n1.nucleon("dhcp list")).networks) await n1.run(`kill -9 ${pid}`);
      await waitFor(hasNoDrift);
    });
    expect(await lab.on("web2").lease()).toBeDefined();
  });

  test("while the model is moved away it removes nothing, and SIGHUP applies the file again", async () => {
    await expectUndisturbed(lab, async () => {
      await n1.sh(`mv ${STATE}/model.json /run; ovs-vsctl set Bridge br-int external_ids:note=1`);
      await daemon.waitForOutput("model.json is missing");
      await daemon.signal("SIGHUP");
      await waitFor(hasNoDrift);
    });
  });

  test("an edit made while ovsdb-server is down is applied once it is back", async () => {
    const stream = await lab.on("web1").stream("203.0.113.1", 80);
    const outage = async () => {
      await n1.sh(
        `pid=$(cat /run/openvswitch/ovsdb-server.pid); cp /proc/$pid/cmdline /run/ovsdb-command; kill -9 $pid`,
      );
      write(1);
      await daemon.waitForOutput("switch-unavailable");
      await n1.sh("xargs -0 env </run/ovsdb-command");
      await waitFor(async () => (await routers()) === 2 && (await hasNoDrift()));
    };
    // The userspace datapath forwards nothing while its database is away.
    await (DATAPATH === "system" ? expectUndisturbed(lab, outage) : outage());
    expect(await stream.echoes()).toBe(true);
    await stream.close();
  });

  test("after a killed ovs-vswitchd is back, so is the traffic, and a TCP stream goes on", async () => {
    const stream = await lab.on("web1").stream("203.0.113.1", 80);
    await n1.sh("kill -9 $(cat /run/openvswitch/ovs-vswitchd.pid)");
    await n1.restartSwitch();
    expect([await stream.echoes(60), await lab.on("web1").ping("10.0.2.10")]).toEqual([true, true]);
    await waitFor(hasNoDrift);
  });

  test("on a full disk an edit is held, a restarted switch is still refilled, and the edit follows later", async () => {
    const [into, out] = DISK_FAULTS.full;
    await n1.sh(into);
    write(1, 2);
    await daemon.waitForOutput("holding a change");
    await n1.restartSwitch();
    expect([await lab.on("web1").ping("10.0.2.10"), await routers()]).toEqual([true, 2]);
    await n1.sh(out);
    await waitFor(async () => (await routers()) === 3 && (await hasNoDrift()));
    expect(await daemon.stop()).toBe(0);
  });

  test("a child that hangs in a namespace does not keep a restarted switch empty", async () => {
    const hangs = lab.standIn("dnsmasq", '[ -e /run/hang ] && exec sleep 998; exec /usr/sbin/dnsmasq "$@"');
    daemon = n1.spawn(["nucleon", "apply", "--watch", "--json"], hangs);
    await daemon.waitForOutput('"ready"');
    await n1.sh(`touch /run/hang; kill -9 ${(await n1.nucleon("dhcp list")).networks[0].pid}`);
    await waitFor(async () => (await n1.try(["pgrep", "--exact", "--full", "sleep 998"])).status === 0);
    await n1.restartSwitch();
    await daemon.waitForOutput("while the switch waits for its flows");
    expect(await lab.on("web1").ping("10.0.2.10")).toBe(true);
  });
});
