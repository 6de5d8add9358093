/** One request. `$name` stands for the id of what an earlier step made under that name. */
export interface Step {
  method: string;
  path: string;
  /** A string is sent as it is. */
  body?: unknown;
  keep?: string;
  /** Sent by a member of this project, and otherwise by an admin. */
  member?: string;
  /** How the answers are known to differ, as `differences` words it. docs/server-api.md lists each. */
  known?: string[];
}

export interface Answer {
  status: number;
  body: unknown;
}

export type Send = (step: Step & { body?: string }) => Promise<Answer>;

const keyOf = (path: string) =>
  (path.split("/").findLast((part) => !part.startsWith("$") && !/^[\d-]+$/.test(part)) as string)
    .replaceAll("-", "_")
    .replace(/ies$/, "ys")
    .replace(/s$/, "");

export const NOBODY = "00000000-0000-4000-8000-000000000000";
export const raw = (method: string, path: string, body?: unknown, keep?: string): Step => ({
  method,
  path,
  body,
  keep,
});
export const get = (path: string, keep?: string) => raw("GET", path, undefined, keep);
export const del = (path: string) => raw("DELETE", path);
export const post = (path: string, fields: object, keep?: string) => raw("POST", path, { [keyOf(path)]: fields }, keep);
export const put = (path: string, fields: object) => raw("PUT", path, { [keyOf(path)]: fields });
export const asMember = (member: string, ...steps: Step[]) => steps.map((step) => ({ ...step, member }));
export const knownAs = (step: Step, ...known: string[]): Step => ({ ...step, known });
export const onlyNeutron = (step: Step, ...fields: string[]) =>
  knownAs(step, ...fields.map((field) => `only Neutron has ${field}`));
/** No request, but an agent's report through the broker. */
export const report = (state: object) => raw("REPORT", "", state);

export const title = ({ member, method, path, body }: Step) =>
  [member && `(${member})`, method, path, JSON.stringify(body)?.slice(0, 240)].filter(Boolean).join(" ");

/** Values that each server picks for itself. The steps keep their own choices out of these ranges. */
const PICKED: [RegExp, string][] = [
  [/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, "(id)"],
  [/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, "(time)"],
  [/\d{4}-\d\d-\d\d \d\d:\d\d:\d\d/g, "(agent's time)"],
  [/tbr-[0-9a-f-]{10}/g, "(bridge)"],
  [/fa:16:3e(:[0-9a-f]{2}){3}/g, "(mac)"],
  [/(?<="(?:|fixed_|floating_)ip_address":"\d+\.\d+\.\d+\.)1\d\d(?=")/g, "(pool)"],
  [/(?<="ip_address":"fd00:[\d:]+:)1[0-9a-f]{2}(?=")/g, "(pool)"],
  [/(?<="(?:hostname|fqdn)":"host-\d+-\d+-\d+-)1\d\d(?=[."])/g, "(pool)"],
  [/(?<="(?:hostname|fqdn)":"host-fd00-[\d-]+-)1[0-9a-f]{2}(?=[."])/g, "(pool)"],
  [/(?<="provider:segmentation_id":)(1\d\d|[1-3]\d{3})(?=\D)/g, '"(range)"'],
  [/https?:\/\/[^/"]+/g, "(origin)"],
];

/** Fields that are not compared; docs/server-api.md says why. */
const IGNORED = ["message", "detail", "revision_number", "standard_attr_id"];

function canonical(value: unknown, keepsOrder: boolean, depth = 0): unknown {
  if (Array.isArray(value)) {
    const items = value.map((item) => canonical(item, keepsOrder, depth + 1));
    return keepsOrder && depth === 1 ? items : items.sort((a, b) => (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1));
  }
  if (typeof value === "string" && value.startsWith("(origin)")) {
    const [base, query = ""] = value.split("?");
    return `${base}?${query.split("&").sort().join("&")}`;
  }
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).filter(([key]) => !IGNORED.includes(key));
  return Object.fromEntries(entries.sort().map(([key, item]) => [key, canonical(item, keepsOrder, depth + 1)]));
}

/** Sends the steps in order, and returns the answers in a form in which two servers' can be equal. */
export async function runSteps(steps: readonly Step[], send: Send): Promise<Answer[]> {
  const ids = new Map<string, string>();
  const fill = (text: string) => text.replace(/\$(\w+)/g, (_, name) => ids.get(name) ?? NOBODY);
  const answers: Answer[] = [];
  for (const step of steps) {
    const text = typeof step.body === "string" ? step.body : JSON.stringify(step.body);
    const { status, body } = await send({ ...step, path: fill(step.path), body: text && fill(text) });
    if (step.keep && status < 300) ids.set(step.keep, [Object.values(body as object)[0]].flat()[0]?.id);
    let shown = JSON.stringify(body ?? null);
    for (const [name, id] of ids) shown = shown.replaceAll(id, `$${name}`);
    for (const [pattern, mask] of PICKED) shown = shown.replace(pattern, mask);
    answers.push({ status, body: canonical(JSON.parse(shown), step.path.includes("sort_key")) });
  }
  return answers;
}

function fieldDifferences(theirs: unknown, ours: unknown, path: string[]): string[] {
  if (theirs && ours && typeof theirs === "object" && typeof ours === "object")
    return Object.keys({ ...theirs, ...ours }).flatMap((key) =>
      fieldDifferences(theirs[key], ours[key], [...path, key]),
    );
  if (theirs === ours) return [];
  const name = /[^.]+(\.\d+)?$/.exec(path.join("."))?.[0];
  if (theirs === undefined || ours === undefined)
    return [`only ${ours === undefined ? "Neutron" : "nucleon"} has ${name}`];
  return [`${path.join(".")}: Neutron ${JSON.stringify(theirs)}, nucleon ${JSON.stringify(ours)}`];
}

export function differences(theirs: Answer, ours: Answer): string[] {
  const [their, our] = [theirs, ours].map(({ status, body }) => `${status} ${body?.NeutronError?.type ?? ""}`.trim());
  return their === our ? fieldDifferences(theirs.body, ours.body, []) : [`Neutron ${their}, nucleon ${our}`];
}
