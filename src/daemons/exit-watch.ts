import { errnoOf } from "../errors.ts";
import { checked, libc } from "../exec/libc.ts";

const SYS_PIDFD_OPEN = 434;
const EPOLL_CLOEXEC = 0x80000;
const EPOLL_CTL_ADD = 1;
const EPOLL_CTL_DEL = 2;
const READABLE = 0x1;

/** A struct epoll_event. Its layout differs between architectures, but its flags always come first. */
const epollEvent = (): Uint32Array => Uint32Array.of(READABLE, 0, 0, 0);

/** Holds a pidfd for each process, so that one system call tells whether any of them has exited. */
export class ExitWatch<Key> {
  private readonly epoll = checked("epoll_create", libc().epoll_create1(EPOLL_CLOEXEC));
  private readonly pidfds = new Map<Key, number>();

  has(key: Key): boolean {
    return this.pidfds.has(key);
  }

  keys(): Iterable<Key> {
    return this.pidfds.keys();
  }

  /** A process that has already gone is not added. */
  add(key: Key, pid: number): void {
    try {
      const fd = checked("pidfd_open", libc().syscall(SYS_PIDFD_OPEN, pid, 0));
      this.pidfds.set(key, fd);
      checked("epoll_ctl", libc().epoll_ctl(this.epoll, EPOLL_CTL_ADD, fd, epollEvent()));
    } catch (error) {
      if (errnoOf(error) !== "ESRCH") throw error;
    }
  }

  delete(key: Key): void {
    const fd = this.pidfds.get(key);
    if (fd === undefined) return;
    this.pidfds.delete(key);
    libc().epoll_ctl(this.epoll, EPOLL_CTL_DEL, fd, null);
    libc().close(fd);
  }

  /** Deletes the processes that have exited. Returns whether there were any. */
  prune(): boolean {
    if (libc().epoll_wait(this.epoll, epollEvent(), 1, 0) <= 0) return false;
    for (const [key, fd] of this.pidfds) if (libc().poll(Int32Array.of(fd, READABLE), 1, 0) > 0) this.delete(key);
    return true;
  }

  close(): void {
    for (const fd of [...this.pidfds.values(), this.epoll]) libc().close(fd);
  }
}
