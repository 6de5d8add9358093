import { type Feature, opt } from "nucleon/internal";
import { haStateHook } from "../l3/index.ts";
import { controlTunnels } from "./bfd.ts";
import { notifiedStateOf } from "./files.ts";
import { haOptions } from "./options.ts";
import { renderDaemons, renderLinks } from "./render.ts";
import { WireTable, wireArrivals } from "./wire.ts";

export { isDrained } from "./drained.ts";
export { type HaState, notifiedStateOf } from "./files.ts";

export const features: Feature[] = [
  {
    name: "bfd",
    agent: "ovs",
    render: (node) => [...controlTunnels(node), ...wireArrivals(node)],
    tables: (node) => [[node.option(opt.tunnelBridge), WireTable]],
  },
  {
    name: "ha",
    agent: "l3",
    options: Object.values(haOptions),
    hooks: [
      haStateHook.handle((node, router) =>
        router.ha && node.carries(router) ? notifiedStateOf(node, router) : undefined,
      ),
    ],
    render: renderLinks,
    renderLast: renderDaemons,
  },
];
