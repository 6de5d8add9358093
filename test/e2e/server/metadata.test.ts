import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { exampleCloud, Lab, ROOT, waitFor } from "../support/lab.ts";
import { nodeOptions } from "./example.ts";
import { LabServer, set } from "./server.ts";

test("under our server, a guest without port security gets metadata in its own name alone, within the rate limit", async () => {
  const cloud = exampleCloud();
  Object.assign(cloud.ports[0], { device_id: "vm-web1", port_security_enabled: false });
  cloud.ports[1].device_id = "vm-web2";
  const lab = await Lab.up(cloud, { static: true, hosts: ["nova"] });
  onTestFinished(() => lab.down());
  const nova = lab.on("nova").spawn([process.execPath, join(ROOT, "test/e2e/services/nova.ts")]);
  const server = await LabServer.on(lab, "n1", ...set({ nova_metadata_host: lab.on("nova").ip }));
  expect(await server.command("import", lab.file("cloud.yaml", cloud))).toMatchObject({ status: 0 });
  const start = async (options: Record<string, unknown>) => {
    await server.start("--with-agents", ...nodeOptions(lab, "n1"), ...set(options));
    await server.daemon.waitForOutput('"event":"ready"');
  };
  const [web1, OWN, BORROWED] = [lab.on("web1"), "10.0.1.10", "10.0.1.11"];
  await Promise.all([web1.run(`ip address add ${BORROWED}/24 dev eth0`), nova.waitForOutput("listening")]);
  const ask = async (from: string, seconds = 15) =>
    (await web1.try(`curl -s --noproxy * -m${seconds} --interface ${from} http://169.254.169.254/`)).stdout;

  await start({ metadata_anti_spoofing: false });
  await waitFor(async () => (await ask(BORROWED)).includes("vm-web2"), "an answer in the neighbour's name");
  await server.stop();

  await start({
    metadata_anti_spoofing: "",
    "metadata_rate_limiting.rate_limit_enabled": true,
    "metadata_rate_limiting.base_window_duration": 600,
  });
  await waitFor(async () => (await ask(OWN)).includes("vm-web1"), "an answer in its own name");
  expect(await ask(BORROWED, 1)).toBe("");
  for (let count = 0; count < 9; count++) await ask(OWN);
  expect(await ask(OWN)).toContain("429");
});
