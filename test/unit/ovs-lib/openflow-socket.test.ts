import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Exec } from "nucleon/internal";
import { expect, onTestFinished, test, vi } from "vitest";
import { message, onMessage, padding, Type, u32 } from "../../../src/ovs-lib/openflow.ts";
import { OvsLib } from "../../../src/ovs-lib/ovs-lib.ts";
import { SwitchCache } from "../../../src/ovs-lib/switch-cache.ts";

/** A bridge of seven flows that drops its first connections, as ovs-vswitchd does when a hello is a second late. */
async function bridgeThatDrops(count: number): Promise<OvsLib> {
  const folder = mkdtempSync(join(tmpdir(), "nucleon-mgmt-"));
  vi.stubEnv("OVS_RUNDIR", folder);
  let connections = 0;
  const server = createServer((socket) => {
    if (++connections <= count) return void socket.destroy();
    onMessage(socket, ({ type, xid }) => {
      if (type === Type.HELLO) return;
      const reply = message(
        type + 1,
        type === Type.MULTIPART_REQUEST ? [...padding(24), ...u32(7), ...padding(4)] : [],
      );
      reply.writeUInt32BE(xid, 4);
      socket.write(reply);
    });
  });
  await new Promise((resolve) => server.listen(join(folder, "br-int.mgmt"), resolve));
  const cache = new SwitchCache();
  onTestFinished(() => {
    cache.close();
    server.close();
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  return new OvsLib(new Exec(), undefined, 10, cache);
}

test("a request connects again when the switch drops a new connection", async () => {
  expect(await (await bridgeThatDrops(2)).countOurFlows("br-int")).toBe(7);
});

test("a switch that drops every connection is unavailable", async () => {
  await expect((await bridgeThatDrops(100)).countOurFlows("br-int")).rejects.toMatchObject({
    code: "switch-unavailable",
  });
});

test("ovs-ofctl carries a request to a switch that was built to keep its sockets elsewhere", async () => {
  const ovs = await bridgeThatDrops(0);
  const ofctl = vi.spyOn(ovs, "ofctl").mockResolvedValue("packet_count=0 byte_count=0 flow_count=3\n");
  expect([await ovs.countOurFlows("br-int"), await ovs.countOurFlows("br-elsewhere")]).toEqual([7, 3]);
  expect(ofctl).toHaveBeenCalledOnce();
});
