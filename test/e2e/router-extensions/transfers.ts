// Transfers whose data comes by a second connection, which the server opens.
import { dirname, join } from "node:path";
import type { Machine } from "../support/lab.ts";

/** Serves active FTP and TFTP. */
export async function serveFiles(server: Machine): Promise<void> {
  const session = join(import.meta.dirname, "ftp-session.sh");
  const ftp = server.spawn(["socat", "-dd", "TCP-LISTEN:21,reuseaddr,fork", `EXEC:${session}`]);
  const root = dirname(server.lab.file("tftp/file", "by tftp"));
  const flags = ["--no-daemon", "--conf-file=/dev/null", "--port=0", "--enable-tftp", `--tftp-root=${root}`];
  const tftp = server.spawn(["dnsmasq", ...flags]);
  await Promise.all([ftp.waitForOutput("listening on"), tftp.waitForOutput("TFTP root")]);
}

async function fetch(client: Machine, seconds: number, ...words: string[]): Promise<string | undefined> {
  const { status, stdout } = await client.try(["curl", "--silent", `--max-time`, `${seconds}`, ...words]);
  return status === 0 ? stdout.trim() : undefined;
}

/** The address that the server was told to connect to, if the transfer works. */
export const byActiveFtp = (client: Machine, server: string, seconds = 30) =>
  fetch(client, seconds, "--ftp-port", "-", "--disable-eprt", `ftp://${server}/file`);

export const byTftp = async (client: Machine, server: string, seconds = 30): Promise<boolean> =>
  (await fetch(client, seconds, `tftp://${server}/file`)) === "by tftp";
