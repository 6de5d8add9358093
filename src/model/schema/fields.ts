import * as z from "zod";
import { networkOf, parseIp, parsePrefixed } from "../../addresses/ip.ts";
import { isUnicastMac, parseMac } from "../../addresses/mac.ts";
import { isDeviceName, parseBoolean } from "../../config/option.ts";
import { didYouMean, hasControlCharacter, quote } from "../../util/text.ts";

const shown = (value: unknown): string => {
  if (typeof value === "string") return quote(value);
  if (value === null) return "an empty value";
  return Array.isArray(value) ? "a list" : typeof value === "object" ? "a mapping" : String(value);
};

/** A scalar field. YAML makes numbers and booleans of bare words, so every scalar is read as its text. */
export function scalar<T>(
  expected: string,
  parse: (text: string) => T | undefined,
  jsonSchema: Record<string, unknown> = { type: "string" },
  hint: (text: string) => string | undefined = () => undefined,
): z.ZodType<T, unknown> {
  return z
    .unknown()
    .transform((input, context) => {
      const isScalar = typeof input === "string" || typeof input === "number" || typeof input === "boolean";
      const value = isScalar ? parse(String(input)) : undefined;
      if (value !== undefined) return value;
      const message = input === undefined ? "is required" : `${shown(input)} is not ${expected}`;
      context.issues.push({
        code: "custom",
        input,
        message,
        params: { hint: (isScalar && hint(String(input))) || `Give ${expected}.` },
      });
      return z.NEVER;
    })
    .meta(jsonSchema);
}

export const text = scalar("text of up to 255 characters on one line", (value) =>
  value.length > 255 || hasControlCharacter(value) ? undefined : value,
);
export const freeText = scalar("text", (value) => value);
export const reference = scalar("a name or an id", (value) =>
  value === "" || hasControlCharacter(value) ? undefined : value,
);

/** Ids become names of namespaces, devices and folders. */
export const id = scalar("an id (letters, digits and dashes, such as a UUID)", (value) =>
  /^[a-z0-9][\w-]{0,63}$/i.test(value) ? value.toLowerCase() : undefined,
);

export const hostName = scalar("a host name", (value) => (/^\w[\w.-]{0,252}$/.test(value) ? value : undefined));
/** It becomes an argument of ssh, so it must not look like an option. */
export const sshDestination = scalar("a destination for ssh, such as admin@n1 or ssh://admin@n1:2222", (value) =>
  /^[\w[][\w.@:/[\]%+-]{0,510}$/.test(value) ? value : undefined,
);
export const dnsName = scalar("a DNS name", (value) =>
  value.length <= 255 && /^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.|$))*$/i.test(value) ? value.toLowerCase() : undefined,
);
export const device = scalar("a device name of up to 15 characters", (value) =>
  isDeviceName(value) ? value : undefined,
);
export const boolean = scalar("true or false", parseBoolean, { type: "boolean" });
export const ip = scalar("an IP address", (value) => parseIp(value.trim()));

export const mac = scalar("a unicast MAC address", (value) => {
  const parsed = parseMac(value.trim());
  return parsed && isUnicastMac(parsed) ? parsed : undefined;
});

/** A CIDR. As in Neutron, host bits are cleared. */
export const cidr = scalar("a CIDR such as 10.0.1.0/24", (value) => {
  const parsed = value.includes("/") ? parsePrefixed(value.trim()) : undefined;
  return parsed && networkOf(parsed);
});

/** A CIDR, or an address that stands for itself alone. */
export const prefix = scalar("an address or a CIDR", (value) => {
  const parsed = parsePrefixed(value.trim());
  return parsed && networkOf(parsed);
});

export const integer = (min: number, max: number): z.ZodType<number, unknown> =>
  scalar(
    `a whole number from ${min} to ${max}`,
    (value) =>
      /^\s*([-+]?\d+(\.0*)?|0x[\da-f]+|0o[0-7]+)\s*$/i.test(value) && Number(value) >= min && Number(value) <= max
        ? Number(value)
        : undefined,
    { type: "integer", minimum: min, maximum: max },
  );

export const oneOf = <const T extends string | number>(...choices: T[]): z.ZodType<T, unknown> =>
  scalar(
    `one of ${choices.join(", ")}`,
    (value) => choices.find((choice) => String(choice).toLowerCase() === value.toLowerCase()),
    { enum: choices },
    (value) => didYouMean(value, choices.map(String)),
  );

/** Absent, null and empty all mean none. */
export const orNull = <T>(field: z.ZodType<T, unknown>): z.ZodType<T | null, unknown> =>
  z.preprocess((value) => (value === "" ? null : value), field.nullable()).default(null);

/** Null and empty mean none, and absent means "derive it". */
export const orNullOrAbsent = <T>(field: z.ZodType<T, unknown>): z.ZodOptional<z.ZodType<T | null, unknown>> =>
  z.preprocess((value) => (value === "" ? null : value), field.nullable()).optional();

/** Absent, null and empty all mean "derive it". */
export const orDerived = <T>(field: z.ZodType<T, unknown>): z.ZodOptional<z.ZodType<T | undefined, unknown>> =>
  z.preprocess((value) => (value === "" || value === null ? undefined : value), field.optional()).optional();

/** An empty key is an empty list. */
export const list = <T>(item: z.ZodType<T, unknown>): z.ZodType<T[], unknown> =>
  z.preprocess((value) => value ?? [], z.array(item, { error: ({ input }) => `${shown(input)} is not a list` }));

export const asksForNothing = (value: unknown): boolean =>
  [undefined, null, false, ""].includes(value as never) ||
  (typeof value === "object" && Object.keys(value as object).length === 0);

/** A Neutron field that is accepted only as null, or with a value that changes nothing. */
export const unsupportedUnless = (feature: string, isHarmless: (value: unknown) => boolean): z.ZodType =>
  z.unknown().refine((value) => value === undefined || value === null || isHarmless(value), {
    message: `asks for ${feature}, which is not supported`,
    params: { hint: "Remove the field." },
  });

/** A Neutron field that is accepted only while it asks for nothing. */
export const unsupported = (feature: string, ...harmless: unknown[]): z.ZodType =>
  unsupportedUnless(feature, (value) => harmless.includes(value) || value === 0 || asksForNothing(value));

const anything = z.unknown();
const discarding = (field: z.ZodType): z.ZodType => field.transform(() => undefined).optional();
const ignored = discarding(anything);

export const readOnly = (...names: string[]): Record<string, z.ZodType> =>
  Object.fromEntries(names.map((name) => [name, anything]));

/**
 * A mapping that refuses unknown keys. The `dropped` fields are checked, and then left out.
 * The issue for unknown keys carries the known ones as its message, for a suggestion.
 */
export function mapping<Shape extends z.ZodRawShape>(
  shape: Shape,
  dropped: Record<string, z.ZodType> = {},
): z.ZodObject<Shape> {
  const discarded = Object.fromEntries(
    Object.entries(dropped).map(([key, field]) => [key, field === anything ? ignored : discarding(field)]),
  );
  // A plugin may have extended the mapping, so its fields are read from the schema that found the key.
  const describeFields = ({ shape: all }: z.ZodObject): string =>
    [Object.keys(all).filter((key) => all[key] !== discarded[key]), Object.keys(dropped)]
      .map((keys) => keys.join(" "))
      .join("\n");
  return z.strictObject(
    { ...discarded, ...shape },
    {
      error: (issue) =>
        issue.code === "unrecognized_keys"
          ? describeFields(issue.inst as z.ZodObject)
          : `${shown(issue.input)} is not a mapping of fields`,
    },
  ) as unknown as z.ZodObject<Shape>;
}

/** The fields of the `mapping` that found an unknown key. */
export function fieldsOf({ message }: { message: string }): { offered: string[]; ignored: string[] } {
  const [offered = [], ignored = []] = message.split("\n").map((line) => line.split(" "));
  return { offered, ignored };
}

/** The fields of a `mapping` that it does not drop. */
export function offeredBy(schema: z.ZodObject): string[] {
  const issue = schema.safeParse({ "": null }).error?.issues.find(({ code }) => code === "unrecognized_keys");
  return issue ? fieldsOf(issue).offered : [];
}

/** The fields that every resource has. */
export const identity = {
  id: orDerived(id),
  name: z.preprocess((value) => value ?? "", text).default(""),
  description: orDerived(freeText).meta({ type: ["string", "null"] }),
  project_id: orDerived(text),
  tenant_id: orDerived(text),
};

export const bookkeeping = readOnly(
  "status",
  "created_at",
  "updated_at",
  "revision_number",
  "tags",
  "standard_attr_id",
);
