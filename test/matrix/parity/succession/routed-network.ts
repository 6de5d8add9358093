// Neutron 26's DHCP agent keeps a routed network's port and files by segment, and each side must find the other's.
import { expect } from "vitest";
import { addRacks, rackServers, racks } from "../racks.ts";
import type { Part } from "./witness.ts";

export const routedNetwork: Part = {
  name: "a routed network's DHCP servers",
  ...racks,
  async build(cloud) {
    const [a, b] = await addRacks(cloud);
    const dnsmasq = () => Promise.all(cloud.lab.nodes.map((node) => node.run(`pgrep -f ^dnsmasq.*${cloud.id.racks}`)));
    const leases = () => Promise.all([a, b].map(async ({ guest }) => (await guest.lease()).address));
    const [servers, processes] = [await rackServers(cloud), await dnsmasq()];
    await cloud.expect("between the racks", true, () => a.guest.ping(b.ip));
    const serves = async () => {
      await cloud.expect("the same ports", servers, () => rackServers(cloud));
      await cloud.expect("leases", [a.ip, b.ip], leases);
    };
    return {
      pings: [[a.guest, b.ip]],
      async takenOver() {
        await serves();
        expect(await dnsmasq()).toEqual(processes);
      },
      async givenBack() {
        await serves();
        expect((await dnsmasq()).map((pids) => pids.split("\n").length)).toEqual([1, 1]);
      },
    };
  },
};
