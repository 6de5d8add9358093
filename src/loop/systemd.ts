import { libc, withSocket } from "../exec/libc.ts";
import { escapeControls } from "../util/text.ts";

const AF_UNIX = 1;
const SOCK_DGRAM = 2;
const MSG_DONTWAIT = 0x40;

/** sd_notify(3). Without a service manager it does nothing. */
export function notifySystemd(...assignments: string[]): void {
  const path = process.env.NOTIFY_SOCKET;
  if (!path) return;
  const address = Buffer.concat([Buffer.from([AF_UNIX, 0]), Buffer.from(path.replace(/^@/, "\0"))]);
  const message = Buffer.from(assignments.map((line) => escapeControls(line).replaceAll("\n", " ")).join("\n"));
  withSocket(AF_UNIX, SOCK_DGRAM, 0, (fd) =>
    libc().sendto(fd, message, message.length, MSG_DONTWAIT, address, address.length),
  );
}
