import { as, option } from "nucleon/internal";

export const routerOptions = {
  gratuitousArps: option(
    "DEFAULT.send_arp_for_ha",
    as.integer(0, 100),
    "3",
    "How many gratuitous ARPs announce a router's new address.",
  ),
  randomPorts: option(
    "agent.use_random_fully",
    as.boolean,
    "true",
    "Give each connection through SNAT a random source port. False keeps the guest's where it is free.",
  ),
};
