import { expect, onTestFinished, test } from "vitest";
import { nodeOptions } from "../server/example.ts";
import { LabServer } from "../server/server.ts";
import { Lab } from "../support/lab.ts";
import { FTP, OUTSIDE, SNAT, scopedCloud, WEB1_V6 } from "./cloud.ts";
import { byActiveFtp, serveFiles } from "./transfers.ts";

test("our server's agents carry out the helpers and the NDP proxies of its API", async () => {
  const cloud = scopedCloud("central", { enable_ndp_proxy: true });
  const lab = await Lab.up(cloud, { static: true, apply: false });
  onTestFinished(() => lab.down());
  const [web1, outside] = [lab.on("web1"), lab.on("outside")];
  const server = await LabServer.on(lab, "n1");
  expect(await server.command("import", lab.file("cloud.yaml", cloud))).toMatchObject({ status: 0 });
  await Promise.all([server.start("--with-agents", ...nodeOptions(lab, "n1")), serveFiles(outside)]);
  await server.daemon.waitForOutput('"event":"ready"');
  expect(await web1.ping(OUTSIDE)).toBe(true);

  const { admin } = server;
  const [{ id: router_id }] = await admin.list("routers");
  await admin.create(`routers/${router_id}/conntrack_helpers`, FTP);
  const proxy = await admin.create("ndp_proxies", { router_id, port_id: web1.info.port_id });
  expect(await outside.ping(WEB1_V6)).toBe(true);
  expect(await byActiveFtp(web1, OUTSIDE)).toBe(SNAT);
  await admin.api("DELETE", `ndp_proxies/${proxy.id}`);
  await expect.poll(() => outside.cannotPing(WEB1_V6), { timeout: 30_000 }).toBe(true);
});
