import { readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { BINARY } from "../support/lab.ts";
import { LocalServer } from "./server.ts";

const server = new LocalServer();
beforeAll(() => server.start());
afterAll(() => server[Symbol.asyncDispose]());

const add = (...args: string[]) => server.command("token", "add", ...args);
const cloudsIn = (path: string) => parse(readFileSync(path, "utf8")).clouds;
const verdictFor = ({ auth }) => server.admin.withToken(auth.token).verdict("GET", "networks");
const modeOf = (path: string) => (statSync(path).mode & 0o777).toString(8);

test("--write merges into a clouds.yaml, and never over another token", async () => {
  const [real, path] = [join(server.dir, "real.yaml"), join(server.dir, "clouds.yaml")];
  writeFileSync(real, "# mine\nclouds:\n  work: { auth: { password: hush } }\n", { mode: 0o644 });
  symlinkSync(real, path);
  expect(await add("ci", "--write", path, "--check")).toMatchObject({ changed: true });
  expect(Object.keys(cloudsIn(path))).toEqual(["work"]);

  const first = await add("ci", "--write", path);
  expect([first.cloud, first.token, modeOf(real)]).toEqual(["nucleon", undefined, "600"]);
  expect(await add("ci", "--write", path)).toMatchObject({ status: 0, changed: false });
  expect(await add("qa", "--write", path)).toMatchObject({ cloud: "nucleon-qa" });
  const before = cloudsIn(path);
  await add("ci", "--write", path, "--rotate");
  const { work, nucleon, "nucleon-qa": qa } = cloudsIn(real);
  expect([work, qa, nucleon.auth.endpoint]).toEqual([before.work, before["nucleon-qa"], server.admin.url]);
  expect(await Promise.all([before.nucleon, nucleon, qa].map(verdictFor))).toEqual([
    "401 HTTPUnauthorized",
    "200",
    "200",
  ]);
  expect(readFileSync(real, "utf8")).toMatch(/^# mine\n/);
  expect((await add("other", "--write", path, "--cloud", "work")).error.message).toContain("would be lost");
});

test("a file that cannot take the token leaves it unmade, and a lost secret is not passed over", async () => {
  const broken = join(server.dir, "broken.yaml");
  writeFileSync(broken, "clouds: [");
  for (const path of [broken, server.dir, join(broken, "below")])
    expect(await add("late", "--write", path), path).toMatchObject({ status: 2 });
  expect(await server.command("token", "show", "late")).toMatchObject({ error: { code: "not-found" } });
  expect(readFileSync(broken, "utf8")).toBe("clouds: [");

  const fresh = join(server.dir, "new/folder/clouds.yaml");
  await add("late", "--write", fresh);
  expect(await verdictFor(cloudsIn(fresh).nucleon)).toBe("200");
  expect((await add("late", "--write", `${fresh}.2`)).error.hint).toContain("--rotate");
});

test("a redirect makes a private file, and a second one fails aloud", async () => {
  const path = join(server.dir, "redirected.yaml");
  const redirect = () =>
    execa("sh", ["-c", '"$@" > "$0"', path, BINARY, "server", "token", "add", "old", ...server.shared], {
      reject: false,
    });
  expect((await redirect()).exitCode).toBe(0);
  expect([await verdictFor(cloudsIn(path).nucleon), modeOf(path)]).toEqual(["200", "600"]);
  expect(await redirect()).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("--rotate --write") });
});
