// To whom the server logs in. A stand-in answers PostgreSQL's request for TLS, and notes how the login arrives.
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BINARY } from "../support/lab.ts";

const SSL_REQUEST_BYTES = 8;
const dir = mkdtempSync(join(tmpdir(), "nucleon-postgres-tls-"));
const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];

beforeAll(async () => {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=db".split(" ");
  await execa("openssl", [...request, "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", cert]);
});
afterAll(() => rmSync(dir, { recursive: true }));

async function portOf(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

async function loginTo(host: string, query: string, offersTls: boolean): Promise<string> {
  let login = "none";
  const note = (socket, how: string) => {
    login = how;
    // A fatal error, so that the client does not try again.
    socket.end("E\0\0\0\x17SFATAL\0C28000\0Mno\0\0");
  };
  const inner = createTlsServer({ cert: readFileSync(cert), key: readFileSync(key) }, (socket) =>
    socket.on("error", () => {}).once("data", () => note(socket, "encrypted")),
  );
  const innerPort = await portOf(inner);
  const outer = createServer((socket) =>
    socket
      .on("error", () => {})
      .once("data", ({ length }) => {
        if (length !== SSL_REQUEST_BYTES) return note(socket, "plain");
        socket.write(offersTls ? "S" : "N");
        if (offersTls) socket.pipe(connect(innerPort, "127.0.0.1").on("error", () => {})).pipe(socket);
        else socket.once("data", () => note(socket, "plain"));
      }),
  );
  const connection = `database.connection=postgresql://u:p@${host}:${await portOf(outer)}/d?${query.replace("CA", cert)}`;
  await execa(BINARY, ["server", "token", "list", "--state-dir", dir, "--set", connection], { reject: false });
  for (const server of [inner, outer]) server.close();
  return login;
}

test.each([
  ["localhost", "", true, "encrypted"],
  ["localhost", "", false, "plain"],
  ["localhost", "sslmode=disable", true, "plain"],
  ["localhost", "sslmode=require", true, "none"],
  ["localhost", "sslmode=require", false, "none"],
  ["localhost", "ssl=true", true, "none"],
  ["localhost", "ssl=true", false, "none"],
  ["localhost", "sslmode=require&sslrootcert=CA", true, "encrypted"],
  ["127.0.0.1", "sslmode=require&sslrootcert=CA", true, "none"],
  ["127.0.0.1", "sslrootcert=CA", true, "none"],
  ["127.0.0.1", "sslmode=verify-ca&sslrootcert=CA", true, "encrypted"],
])("to %s with ?%s, where TLS is offered: %s, the login is: %s", async (host, query, offersTls, login) => {
  expect(await loginTo(host, query, offersTls)).toBe(login);
});
