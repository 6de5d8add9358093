// Counts lost packets with the switch as it is shipped, with its flow cache on.
import type { Lab } from "../support/lab.ts";
import { cloudWithTenants } from "./bystanders.ts";

/** From web1, through its router: to a guest on the other node, and by SNAT to the outside. */
const PATHS = { tunnelled: "10.0.2.10", direct: "203.0.113.1" };

export async function countLoss(lab: Lab, work: () => Promise<unknown>) {
  const pings = await Promise.all(Object.values(PATHS).map((ip) => lab.on("web1").startPing(ip, { asShipped: true })));
  await work();
  const [tunnelled, direct] = await Promise.all(pings.map((ping) => ping.stop()));
  return { tunnelled, direct };
}

/** A tenant comes and goes on n1: two namespaces, and three ports between them. */
export async function changePortsByNucleon(lab: Lab): Promise<void> {
  for (const tenants of [[1], []])
    await lab.on("n1").nucleon(["apply", lab.file("ports.yaml", cloudWithTenants(tenants)), "--yes"]);
}

/** The control: the same namespaces and ports, with no nucleon and no flow. */
export const changePortsByHand = (lab: Lab) =>
  lab.on("n1").sh(`ip netns add one; ip netns add two
    for end in a:one b:one c:two; do
      echo "link add name bare-\${end%:*} type veth peer name bare-\${end%:*} netns \${end#*:}"
      echo "link set dev bare-\${end%:*} arp off up"
    done | ip -batch -
    ovs-vsctl $(printf -- '-- add-port br-int bare-%s tag=4095 ' a b c)
    ovs-vsctl $(printf -- '-- del-port bare-%s ' a b c)
    printf 'link del bare-%s\\n' a b c | ip -batch -; ip netns del one; ip netns del two`);
