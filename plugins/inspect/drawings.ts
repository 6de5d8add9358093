import { indexBy, paint } from "nucleon/internal";
import { ANY_HOST, type Element, type Link, type Topology } from "./topology.ts";

const inBrackets = (details: readonly string[]): string => (details.length > 0 ? ` (${details.join(", ")})` : "");

const reversed = (link: Link): Link => ({
  ...link,
  from: link.to,
  to: link.from,
  device: link.peer ?? link.device,
});

/** Each bridge and namespace, with what its devices lead to. */
function asTree({ host, elements, links }: Topology): string {
  const byId = indexBy(elements, ({ id }) => id);
  const linksOf = Map.groupBy([...links, ...links.map(reversed)], ({ from }) => from);
  const roots = elements.filter(({ kind }) => kind === "bridge" || kind === "namespace");
  const describe = ({ device, to, details }: Link): string => {
    const far = byId.get(to) as Element;
    if (far.kind === "device") return device + paint("dim", inBrackets([...far.details, ...details]));
    const isBare = far.name === ANY_HOST || (far.kind !== "guest" && far.kind !== "host");
    const name = isBare ? far.name : `${far.kind} ${far.name}`;
    return `${device} → ${name}${paint("dim", inBrackets(far.kind === "host" ? [...far.details, ...details] : details))}`;
  };
  const branch = (at: number, all: readonly unknown[]): string => (at === all.length - 1 ? "└── " : "├── ");

  const rows = roots.flatMap((root, at) => [
    branch(at, roots) + paint("bold", root.name) + paint("dim", inBrackets(root.details)),
    ...(linksOf.get(root.id) ?? [])
      .sort((a, b) => (a.device < b.device ? -1 : 1))
      .map((link, index, all) => (at === roots.length - 1 ? "    " : "│   ") + branch(index, all) + describe(link)),
  ]);
  return [paint("bold", host), ...rows].join("\n");
}

const captionOf = ({ name, details }: Element): string[] => [name, ...details];
const legendOf = ({ device, peer, details }: Link): string[] => [peer ? `${device} – ${peer}` : device, ...details];

/** Numbers the boxes, since names are users' text and unsafe as identifiers. */
function numbering({ elements }: Topology): (id: string) => string {
  const numbers = new Map(elements.map(({ id }, at) => [id, `e${at}`]));
  return (id) => numbers.get(id) as string;
}

const MERMAID_SHAPES = {
  bridge: ["[[", "]]"],
  namespace: ["(", ")"],
  guest: ["[", "]"],
  host: ["{{", "}}"],
  device: ["([", "])"],
} as const;

function asMermaid(topology: Topology): string {
  const keyOf = numbering(topology);
  const plain = (line: string): string => line.replace(/["#&<>`|%]/g, (mark) => `#${mark.charCodeAt(0)};`);
  const label = (lines: readonly string[]): string => `"${lines.map(plain).join("<br>")}"`;
  return [
    "flowchart LR",
    ...topology.elements.map((one) => `  ${keyOf(one.id)}${MERMAID_SHAPES[one.kind].join(label(captionOf(one)))}`),
    ...topology.links.map((link) => `  ${keyOf(link.from)} ---|${label(legendOf(link))}| ${keyOf(link.to)}`),
  ].join("\n");
}

const DOT_SHAPES = { bridge: "box3d", namespace: "ellipse", guest: "box", host: "hexagon", device: "plaintext" };

function asDot(topology: Topology): string {
  const keyOf = numbering(topology);
  const label = (lines: readonly string[]): string =>
    `"${lines.map((line) => line.replace(/["\\]/g, "\\$&")).join("\\n")}"`;
  return [
    `graph ${label([topology.host])} {`,
    "  rankdir=LR",
    ...topology.elements.map(
      (one) => `  ${keyOf(one.id)} [shape=${DOT_SHAPES[one.kind]}, label=${label(captionOf(one))}]`,
    ),
    ...topology.links.map((link) => `  ${keyOf(link.from)} -- ${keyOf(link.to)} [label=${label(legendOf(link))}]`),
    "}",
  ].join("\n");
}

export const DRAWINGS = { tree: asTree, mermaid: asMermaid, dot: asDot };
