import { type Facts, noFacts, type PortState } from "nucleon/internal";

/** A host on whose br-int these ports' guests are plugged in, as tap0, tap1 and so on. */
export function plugged(...portIds: string[]): Facts {
  const facts = noFacts();
  for (const [at, portId] of portIds.entries()) {
    const [name, row] = [`tap${at}`, { uuid: `row${at}`, fields: {} }];
    const port: PortState = { ...row, name, bridge: "br-int", interface: row, type: "", ofport: at + 1, portId };
    facts.switch.ports.set(name, port);
  }
  return facts;
}
