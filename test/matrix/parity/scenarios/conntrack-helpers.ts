import { FTP, TFTP } from "../../../e2e/router-extensions/cloud.ts";
import { byActiveFtp, byTftp, serveFiles } from "../../../e2e/router-extensions/transfers.ts";
import { OUTSIDE, type ParityCloud } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";

const UNFILTERED = { security_groups: [], port_security_enabled: false };

async function helpedThroughSnat(cloud: ParityCloud, distributed: boolean, prefix: string): Promise<void> {
  const name = distributed ? "cth-dist" : "cth-cent";
  await cloud.network(name, `${prefix}.0/24`, {}, { enable_dhcp: false });
  const snat = await cloud.addRouter(`${name}-router`, [`${name}-v4`], { distributed });
  const place = { node: "n1", network: name, ip: `${prefix}.21`, fields: UNFILTERED };
  const guest = await cloud.addGuest(`${name}-a`, place);
  const transfers = (seconds: number) => () =>
    Promise.all([byActiveFtp(guest, OUTSIDE, seconds), byTftp(guest, OUTSIDE, seconds)]);
  await cloud.expect(`${name}: SNAT`, snat, () => guest.tcp(OUTSIDE, 80));

  const helpers = `routers/${cloud.id[`${name}-router`]}/conntrack_helpers`;
  const ftp = await cloud.neutron.create(helpers, FTP);
  const tftp = await cloud.neutron.create(helpers, TFTP);
  await cloud.expect(`${name}: with helpers`, [snat, true], transfers(10));
  await cloud.neutron.update(helpers, ftp.id, { port: 2121 });
  await cloud.neutron.api("DELETE", `${helpers}/${tftp.id}`);
  await cloud.expect(`${name}: with one moved, and one deleted`, [undefined, false], transfers(2));
}

export const scenarios: Scenario[] = [
  {
    name: "conntrack helpers take active FTP and TFTP through SNAT",
    async run(cloud) {
      await serveFiles(cloud.on("outside"));
      await Promise.all([helpedThroughSnat(cloud, false, "10.141.1"), helpedThroughSnat(cloud, true, "10.141.2")]);
    },
  },
];
