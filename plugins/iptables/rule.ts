import {
  type Family,
  familyOf,
  hasControlCharacter,
  joinWords,
  optionPositions,
  parseIp,
  parsePrefixed,
  quote,
  splitWords,
} from "nucleon/internal";

/** What is wrong with one rule. */
export class BadRule extends Error {
  constructor(
    message: string,
    readonly hint: string,
  ) {
    super(message);
  }
}

/** The limit on a rule's length. iptables-restore reads 10,240 bytes at a time, and would take the rest of a longer line for a new one. */
const MOST_BYTES = 8000;
const MOST_EXPANSIONS = 10_000;

const SHORT_OPTION = /^-[sdpiojgmf46]$/;
const MAY_HOLD_ATTACHED_VALUE = /[="'\\]|(^|\s)-\w\S/;
const WITH_ATTACHED_VALUE = /^(-[sdpiojgm]|--[\w-]+=)(.+)$/;

/** These act on tables or on iptables itself. */
const COMMANDS = [
  ...["append", "check", "delete", "insert", "replace", "list-rules", "flush", "zero", "new-chain", "delete-chain"],
  ...["rename-chain", "policy", "table", "modprobe", "set-counters", "help", "version", "verbose", "wait-interval"],
];
/** iptables takes any start of a long option for the option. */
const startsOf = (name: string): string[] => [...name].map((_, at) => `--${name.slice(0, at + 1)}`);
/** Extensions have options of exactly these names. */
const NOT_COMMANDS = ["--set", "--pol", "--new"];
const COMMAND_OPTIONS = new Set(COMMANDS.flatMap(startsOf)).difference(new Set(NOT_COMMANDS));

const LIST_OPTIONS = new Set(["-s", "-d", "--src", "--dst", ...["source", "destination"].flatMap(startsOf)]);
const ADDRESS_OPTION = /^--ct(orig|repl)(src|dst)$/;
const FAMILY_OPTIONS: Record<string, Family | undefined> = { "-4": 4, "--ipv4": 4, "-6": 6, "--ipv6": 6 };

const OCTET = /(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)/.source;
const IPV4_CIDR = `${OCTET}\\.${OCTET}\\.${OCTET}\\.${OCTET}(?:/(?:3[0-2]|[12]?\\d))?`;
const USUAL_MATCH = `(?:-[sd] ${IPV4_CIDR}|(?:-[piojgm]|--(?:[sd]ports?|(?:ct)?state)) \\w[\\w.:,+-]*)`;
/** What long lists of IPv4 rules are made of. Such a rule holds nothing to refuse, expand or quote. */
const USUAL_RULE = new RegExp(`^${USUAL_MATCH}(?: ${USUAL_MATCH})*$`);

function checkAddress(text: string, family: Family): void {
  if (text === "0/0") return;
  const hasNetmask = (parts = text.split("/")): boolean => parts.length === 2 && parts.every(parseIp);
  if (!parseIp(text) && !parsePrefixed(text) && !hasNetmask())
    throw new BadRule(
      `${quote(text)} is not an address or a CIDR`,
      "Write it out in full. A host name will not do: it would be looked up just once, and may stand for several.",
    );
  if (familyOf(text) !== family)
    throw new BadRule(`${text} is not an IPv${family} address`, "Each IP version has rules of its own.");
}

/** Turns `-sVALUE` and `--source=VALUE` into two words, which is how all that follows knows them. */
function detachValues(words: string[]): void {
  for (const at of optionPositions(words).reverse()) {
    const [, option, value] = WITH_ATTACHED_VALUE.exec(words[at] as string) ?? [];
    if (option && value) words.splice(at, 1, option.replace(/=$/, ""), value);
  }
}

/**
 * Checks one rule, and returns it as iptables-restore takes it. That can be several rules, one for each address of
 * `-s a,b`, or none, for a rule of the other IP version. Each line that goes in must be one rule that comes out.
 */
export function expandRule(text: string, family: Family): string[] {
  if (family === 4 && text.length <= MOST_BYTES && USUAL_RULE.test(text)) return [text];
  if (hasControlCharacter(text.replaceAll("\t", " ")))
    throw new BadRule("a rule must be one line, without control characters", "Give each rule an entry of its own.");
  const words = splitWords(text);
  if (!words)
    throw new BadRule("a quote is not closed", "Put text that holds a quote inside the other kind of quotes.");
  if (words.length > 0 && !/^[-!]/.test(words[0] as string))
    throw new BadRule(
      `a rule cannot start with ${quote(words[0] as string)}`,
      "Write only what follows `iptables -A CHAIN`.",
    );
  if (MAY_HOLD_ATTACHED_VALUE.test(text)) detachValues(words);

  const lists: [at: number, addresses: string[]][] = [];
  const dropped: number[] = [];
  const positions = optionPositions(words);
  if (positions.some((at) => FAMILY_OPTIONS[words[at] as string] === (family === 4 ? 6 : 4))) return [];
  for (const at of positions) {
    const option = words[at] as string;
    const value = words[at + 1] ?? "";
    if (COMMAND_OPTIONS.has(option) || !(SHORT_OPTION.test(option) || /^--\w/.test(option)))
      throw new BadRule(`${quote(option)} is not part of a rule`, "Write only what follows `iptables -A CHAIN`.");
    if (FAMILY_OPTIONS[option]) dropped.push(at);
    else if (ADDRESS_OPTION.test(option)) checkAddress(value, family);
    else if (LIST_OPTIONS.has(option)) {
      const addresses = value.split(",");
      for (const address of addresses) checkAddress(address, family);
      if (addresses.length > 1) lists.push([at + 1, addresses]);
      if (addresses.length > 1 && words[at - 1] === "!")
        throw new BadRule("a list of addresses cannot be negated", "Use a chain that returns for each of them.");
    }
  }
  if (lists.reduce((count, [, { length }]) => count * length, 1) > MOST_EXPANSIONS)
    throw new BadRule(`its address lists make more than ${MOST_EXPANSIONS} rules`, "Match an ipset instead.");

  const rules = lists
    .reduce((all, [at, addresses]) => all.flatMap((one) => addresses.map((address) => one.with(at, address))), [words])
    .map((one) => joinWords(dropped.length > 0 ? one.filter((_, at) => !dropped.includes(at)) : one));
  if (rules.some((rule) => Buffer.byteLength(rule) > MOST_BYTES))
    throw new BadRule(`a rule may have at most ${MOST_BYTES} bytes`, "Split it into several.");
  return rules;
}
