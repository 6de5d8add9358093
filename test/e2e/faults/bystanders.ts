import { expect } from "vitest";
import { exampleCloud, Lab } from "../support/lab.ts";

/** The example cloud at work, with a server behind the router and one outside. */
export async function busyLab(): Promise<Lab> {
  const lab = await Lab.up(exampleCloud(), { apply: true, static: true });
  await Promise.all(["db1", "outside"].map((name) => lab.on(name).listen(80)));
  return lab;
}

/** A ping every 10 ms through the router and a tunnel, and a busy TCP stream through SNAT, must not notice `fault`. */
export async function expectUndisturbed(lab: Lab, fault: () => Promise<unknown>): Promise<void> {
  const ping = await lab.on("web1").startPing("10.0.2.10");
  const stream = await lab.on("web1").stream("203.0.113.1", 80);
  const stopTalking = stream.keepTalking();
  await fault().finally(stopTalking);
  expect({ ...(await ping.stop()), streams: await stream.echoes() }).toMatchObject({ lost: 0, streams: true });
  await stream.close();
}

/** The example cloud, and for each of these numbers a tenant with a network, a router and a floating IP. */
export function cloudWithTenants(tenants: readonly number[]) {
  const cloud = exampleCloud();
  for (const n of tenants) {
    const name = `tenant${n}`;
    cloud.networks.push({ name, "provider:segmentation_id": 1000 + n });
    cloud.subnets.push({ name, network_id: name, cidr: `10.1.${n}.0/24` });
    cloud.ports.push({ name, network_id: name, "binding:host_id": "n2" });
    const external_gateway_info = { network_id: "public", external_fixed_ips: [`203.0.113.${100 + n}`] };
    cloud.routers.push({ name, interfaces: [name], external_gateway_info });
    cloud.floatingips.push({
      floating_ip_address: `203.0.113.${200 + n}`,
      floating_network_id: "public",
      port_id: name,
    });
    // The router that carries the traffic changes too.
    cloud.routers[0].routes = [{ destination: `192.168.${n}.0/24`, nexthop: "10.0.1.11" }];
  }
  return cloud;
}
