import { dlopen, type Pointer, read } from "bun:ffi";
import { constants } from "node:os";

const open = () =>
  dlopen("libc.so.6", {
    __errno_location: { args: [], returns: "ptr" },
    epoll_create1: { args: ["i32"], returns: "i32" },
    epoll_ctl: { args: ["i32", "i32", "i32", "ptr"], returns: "i32" },
    epoll_wait: { args: ["i32", "ptr", "i32", "i32"], returns: "i32" },
    poll: { args: ["ptr", "u64", "i32"], returns: "i32" },
    syscall: { args: ["i64", "i64", "i64"], returns: "i32" },
    fcntl: { args: ["i32", "i32", "i32"], returns: "i32" },
    flock: { args: ["i32", "i32"], returns: "i32" },
    memfd_create: { args: ["ptr", "u32"], returns: "i32" },
    setns: { args: ["i32", "i32"], returns: "i32" },
    socket: { args: ["i32", "i32", "i32"], returns: "i32" },
    setsockopt: { args: ["i32", "i32", "i32", "ptr", "u32"], returns: "i32" },
    bind: { args: ["i32", "ptr", "u32"], returns: "i32" },
    connect: { args: ["i32", "ptr", "u32"], returns: "i32" },
    sendto: { args: ["i32", "ptr", "u64", "i32", "ptr", "u32"], returns: "i32" },
    recv: { args: ["i32", "ptr", "u64", "i32"], returns: "i32" },
    ioctl: { args: ["i32", "u64", "ptr"], returns: "i32" },
    close: { args: ["i32"], returns: "i32" },
  }).symbols;

let symbols: ReturnType<typeof open> | undefined;
let errnoAddress: Pointer;

/** The few system calls that the runtime does not offer. */
export function libc(): ReturnType<typeof open> {
  if (!symbols) {
    symbols = open();
    errnoAddress = symbols.__errno_location() as Pointer;
  }
  return symbols;
}

export function systemError(call: string, errno: number): Error {
  const code = Object.entries(constants.errno).find(([, number]) => number === errno)?.[0] ?? `errno ${errno}`;
  return Object.assign(new Error(`${call} failed: ${code}`), { code });
}

/** Why the last call failed. */
export const errno = (): number => read.i32(errnoAddress);

/** A call's result, or its errno as an exception. */
export function checked(call: string, result: number): number {
  if (result < 0) throw systemError(call, errno());
  return result;
}

const SOCK_CLOEXEC = 0x80000;

/** A socket of the calling thread's network namespace. */
export const openSocket = (domain: number, type: number, protocol: number): number =>
  checked("socket", libc().socket(domain, type | SOCK_CLOEXEC, protocol));

export function withSocket<T>(domain: number, type: number, protocol: number, use: (fd: number) => T): T {
  const fd = openSocket(domain, type, protocol);
  try {
    return use(fd);
  } finally {
    libc().close(fd);
  }
}
