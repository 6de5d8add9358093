import { Parser } from "@oclif/core";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { builtInPlugins } from "../../../../bin/plugins.ts";
import { modulePage } from "../../../../plugins/ansible/collection/pages.ts";
import { argvOf, valuesOf } from "../../../../plugins/ansible/module/values.ts";
import { modules } from "../../../../plugins/ansible/modules.ts";
import { commandParameters, flagsOf, inOptionTerms, moduleParameters } from "../../../../plugins/ansible/parameters.ts";

const commands = Object.assign({}, ...(await builtInPlugins()).map(({ module }) => module.commands));
const commandOf = (module: string) => commands[modules()[module].command];
const parametersOf = (module: string) => moduleParameters(modules()[module], commandOf(module));

/** What the command makes of a task's options. */
function parsed(module: string, given: object) {
  const command = commandOf(module);
  const argv = argvOf(valuesOf(given, parametersOf(module)), parametersOf(module));
  return Parser.parse(argv, { args: command.args, flags: flagsOf(command), strict: command.strict });
}

test.each(Object.keys(modules()))("%s has a check mode, and examples that its command accepts", async (module) => {
  expect(flagsOf(commandOf(module))).toHaveProperty("check");
  const tasks = parse(modulePage(module, modules()[module], commandOf(module)).EXAMPLES, { version: "1.1" });
  expect(tasks.length).toBeGreaterThan(0);
  for (const task of tasks) {
    const { content, ...given } = task[`nucleon.net.${module}`];
    await expect(parsed(module, content ? { file: "inline" } : given), task.name).resolves.toHaveProperty("flags");
  }
});

test("the command behind state=absent needs nothing that its module lacks", () => {
  for (const [module, { absent }] of Object.entries(modules()).filter(([, spec]) => spec.absent)) {
    const [own, other] = [parametersOf(module), commandParameters(commands[absent.command])];
    const missing = other.filter(
      ({ flag }) => flag && flag !== absent.flag && flag !== "print" && !own.some((one) => one.flag === flag),
    );
    expect(missing, module).toEqual([]);
    expect(other.filter(({ argument }) => argument).length, module).toBe(own.filter(({ argument }) => argument).length);
  }
});

test("any text reaches the command as it was given, or is refused for reading like a flag", async () => {
  const text = fc.oneof(fc.string({ minLength: 1 }), fc.constantFrom("--check", "-h", "--", "a=b,c", " a "));
  await fc.assert(
    fc.asyncProperty(text, text, async (name, value) => {
      const { args, flags, message } = await parsed("port", {
        name,
        network: value,
        dhcp_option: { tftp: value },
      }).catch((error) => error);
      if (message && value.startsWith("-")) return void expect(message).toBe("Flag --network expects a value");
      expect([args.name, flags.network, flags["dhcp-option"], flags.check]).toEqual([
        name,
        value,
        [`tftp=${value}`],
        undefined,
      ]);
    }),
    {
      seed: 1,
      examples: [
        ["--check", "a"],
        ["a", "--"],
        ["a", "--ip=b"],
      ],
    },
  );
});

test("k=v text means the same as typed values, and null the same as nothing", async () => {
  const typed = await parsed("network", { name: "web", mtu: 1400, dhcp: false, dns: ["1.1.1.1", "8.8.8.8"] });
  const asText = await parsed("network", { name: "web", mtu: "1400", dhcp: "No", dns: "1.1.1.1,8.8.8.8", type: null });
  expect(asText.flags).toEqual(typed.flags);
  expect(typed.flags).toMatchObject({ dhcp: false, dns: ["1.1.1.1", "8.8.8.8"] });
});

test.each([
  ["network", { name: ["a"] }, "name: takes text, not a list"],
  ["network", { name: "a", mtu: 1.5 }, 'mtu: "1.5" is not a whole number'],
  ["network", { name: "a", state: "gone" }, 'state: "gone" is not one of: present, absent'],
  ["apply", { file: "-" }, "file: takes a path on the node"],
  ["apply", { file: [] }, "file: names no file"],
  ["apply", { file: "" }, "file: names no file"],
  ["apply", { file: "a", content: {} }, "content: cannot be given together with file"],
  ["apply", { watch: true }, "watch: unsupported option"],
  ["iptables", {}, "missing required option: file, or content"],
])("%s refuses %j", (module, given, message) => {
  expect(() => parsed(module, given)).toThrow(message);
});

test("messages speak of options, but leave quoted text and whole commands", () => {
  const message = 'Give --mtu or --no-dhcp, not "--mtu", or run `nucleon net add --mtu`.';
  expect(inOptionTerms(message, parametersOf("network"))).toBe(
    'Give mtu or dhcp=false, not "--mtu", or run `nucleon net add --mtu`.',
  );
});

test("a bond's NICs may be a list in the mapping of uplinks", async () => {
  const { flags } = await parsed("bridges", { uplink: { "br-ex": ["eth1", "eth2"] }, bond_mode: { "br-ex": "lacp" } });
  expect(flags).toMatchObject({ uplink: ["br-ex:eth1,eth2"], "bond-mode": ["br-ex:lacp"] });
});

test.each(["n2", ""])("the port module passes on migrating_to=%j, of which the empty one aborts", async (host) => {
  expect((await parsed("port", { name: "web1", migrating_to: host })).flags["migrating-to"]).toBe(host);
});
