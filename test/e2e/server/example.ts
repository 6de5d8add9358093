// The example cloud, as a user of the `openstack` client would build it, and its packet checks.
import { expect } from "vitest";
import { DATAPATH, type Lab, waitFor } from "../support/lab.ts";
import { type LabServer, set } from "./server.ts";

export const GUESTS = {
  web1: { network: "web", mac: "fa:16:3e:00:01:10", ip: "10.0.1.10" },
  web2: { network: "web", mac: "fa:16:3e:00:01:11", ip: "10.0.1.11" },
  db1: { network: "db", mac: "fa:16:3e:00:02:10", ip: "10.0.2.10" },
};
export type Places = Record<keyof typeof GUESTS, string>;

export const nodeOptions = (lab: Lab, node: string): string[] =>
  set({
    "ovs.datapath_type": DATAPATH,
    "ovs.bridge_mappings": "physnet1:br-ex",
    "ovs.uplinks": "br-ex:eth-ex",
    "ovs.local_ip": lab
      .on(node)
      .info.addresses.find(({ device }) => device === "br-ul")
      ?.cidr.split("/")[0],
    "agent.tunnel_types": "vxlan",
  });

/** Debian's client, with nothing but the clouds.yaml that the server printed. It is slow to start, so it reads its commands from stdin. */
export function openstack(lab: Lab, server: LabServer) {
  const env = {
    OS_CLIENT_CONFIG_FILE: lab.file("clouds.yaml", { clouds: server.event("token").clouds }),
    OS_CLOUD: "nucleon",
    HOME: "/run",
  };
  return async (...lines: string[]): Promise<string> => {
    const { stdout, stderr } = await server.host.try("/usr/bin/openstack", {
      env,
      input: `${lines.join("\n")}\n`,
    });
    // Its status says nothing: Debian 13's is always 1 after reading stdin.
    expect(stderr).toBe("");
    return stdout;
  };
}

export async function buildExample(lab: Lab, server: LabServer, places: Places): Promise<void> {
  const tunnelled = (name: string, key: number) =>
    `network create ${name} --provider-network-type vxlan --provider-segment ${key} --mtu 1400`;
  const lines = [
    "network create public --external --provider-network-type flat --provider-physical-network physnet1",
    tunnelled("web", 100),
    tunnelled("db", 200),
    "subnet create public-v4 --network public --subnet-range 203.0.113.0/24 --gateway 203.0.113.1 --no-dhcp",
    "subnet create web-v4 --network web --subnet-range 10.0.1.0/24",
    "subnet create db-v4 --network db --subnet-range 10.0.2.0/24",
    ...Object.entries(GUESTS).map(
      ([name, { network, mac, ip }]) =>
        `port create ${name} --network ${network} --mac-address ${mac} --fixed-ip ip-address=${ip} --host ${places[name]}`,
    ),
    "security group rule create default --protocol tcp --dst-port 80",
    "router create edge",
    "router set edge --external-gateway public --fixed-ip ip-address=203.0.113.10",
    "router add subnet edge web-v4",
    "router add subnet edge db-v4",
    "floating ip create public --floating-ip-address 203.0.113.20 --port web2",
  ];
  await openstack(lab, server)(...lines);
  for (const [name, { mac }] of Object.entries(GUESTS)) {
    const [port] = await server.admin.list(`ports?name=${name}`);
    expect(port).toMatchObject({ status: "DOWN", "binding:vif_type": "ovs" });
    await lab.plug(name, places[name], { portId: port.id, mac, mtu: 1400 });
  }
  await Promise.all(["web2", "db1", "outside"].map((name) => lab.on(name).listen(80)));
}

export async function allActive(server: LabServer): Promise<void> {
  await waitFor(async () => {
    const waiting = [
      ...(await server.admin.list("ports?status=DOWN")),
      ...(await server.admin.list("floatingips?status=DOWN")),
    ];
    if (waiting.length > 0) throw new Error(JSON.stringify(waiting));
    return true;
  }, "everything to be ACTIVE");
}

export async function expectPackets(lab: Lab): Promise<void> {
  const seen = (from: string, to: string) => lab.on(from).tcp(to, 80, { seconds: 60 });
  expect(await seen("web1", "10.0.1.11")).toBe("10.0.1.10");
  expect(await seen("web1", "10.0.2.10")).toBe("10.0.1.10");
  expect(await seen("db1", "203.0.113.1")).toBe("203.0.113.10");
  expect(await seen("web2", "203.0.113.1")).toBe("203.0.113.20");
  expect(await seen("outside", "203.0.113.20")).toBe("203.0.113.1");
  expect(await lab.on("web1").ping("10.0.2.10", { size: 1372 })).toBe(true);
}

export async function expectLeases(lab: Lab): Promise<void> {
  await lab.lease(...Object.keys(GUESTS));
  for (const [name, { ip }] of Object.entries(GUESTS))
    expect(await lab.on(name).run("ip -4 -o address show eth0")).toContain(`inet ${ip}/24`);
}
