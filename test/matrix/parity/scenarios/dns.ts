// The names that the server's `dns` extension driver assigns, as guests resolve them.
import type { Scenario } from "../scenario.ts";

const [GATEWAY, WWW, PLAIN] = ["10.169.5.1", "10.169.5.21", "10.169.5.22"];

const names: Scenario = {
  name: "guests resolve their ports' DNS names, forward and reverse, and follow a rename",
  async run(cloud) {
    const network = "named";
    // Without an external DNS service, Neutron does not use a network's own domain.
    await cloud.network(network, "10.169.5.0/24", { dns_domain: "named.test." });
    await cloud.addRouter("named-router", ["named-v4"], { external_gateway_info: undefined });
    await cloud.addPort("named-b", { node: "", network, ip: PLAIN });
    const guest = await cloud.addGuest("named-a", { node: "n2", network, ip: WWW, fields: { dns_name: "www" } });

    let server: string;
    const leased = async () => {
      const { dns, options } = await guest.lease();
      [server] = dns;
      return [options.hostname, options.domain];
    };
    const lookUp = async (type: string, name: string, pattern: RegExp) =>
      pattern.exec((await guest.try(`busybox nslookup -type=${type} ${name} ${server}`)).stdout)?.[1];
    const addressOf = (name: string) => lookUp("a", name, /^Name:.*\nAddress: (\S+)/m);
    const nameOf = (ip: string) => lookUp("ptr", `${ip.split(".").reverse().join(".")}.in-addr.arpa`, /name = (\S+)/);
    const rename = (port: string, dns_name: string) => cloud.neutron.update("ports", cloud.id[port], { dns_name });

    await cloud.expect("the lease", ["www", "cloud.test"], leased);
    await cloud.expect("the FQDN", WWW, () => addressOf("www.cloud.test"));
    await cloud.expect("the short name", WWW, () => addressOf("www."));
    await cloud.expect("the reverse", "www.cloud.test", () => nameOf(WWW));
    await cloud.expect("a port without a name", PLAIN, () => addressOf("host-10-169-5-22.cloud.test"));
    await cloud.expect("the router", "host-10-169-5-1.cloud.test", () => nameOf(GATEWAY));
    await cloud.expect("the network's domain", undefined, () => addressOf("www.named.test"));

    await Promise.all([rename("named-a", "shop"), rename("named-b", "db.cloud.test.")]);
    await cloud.expect("the new name", WWW, () => addressOf("shop.cloud.test"));
    await cloud.expect("its reverse", "shop.cloud.test", () => nameOf(WWW));
    await cloud.expect("the old name", undefined, () => addressOf("www.cloud.test"));
    await cloud.expect("a name given as an FQDN", "db.cloud.test", () => nameOf(PLAIN));
    await cloud.expect("the next lease", ["shop", "cloud.test"], leased);

    await rename("named-b", "");
    await cloud.expect("a name taken away", "host-10-169-5-22.cloud.test", () => nameOf(PLAIN));
  },
};

export const scenarios = [names];
