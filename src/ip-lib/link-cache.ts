import { indexBy, retained, unlessChanged } from "../util/collections.ts";
import { NETLINK_ROUTE, Subscription, withNetlink } from "./netlink.ts";
import { addressOf, readAddresses, readByNetlink, readLink } from "./read-netlink.ts";
import { emptyNetState, type LinkState, type NetState, retainedNet } from "./state.ts";

/** RTMGRP_LINK, RTMGRP_IPV4_IFADDR and RTMGRP_IPV6_IFADDR. */
const GROUPS = 0x1 | 0x10 | 0x100;
/** RTM_NEWLINK and RTM_DELLINK. */
const LINK_MESSAGES = [16, 17];

/**
 * The host's links and addresses. The kernel's notifications say which of them to read again. It queues one before the
 * change is acknowledged, so a read sees every change that was made before it.
 */
export class LinkCache {
  private subscription: Subscription | undefined;
  private state = emptyNetState();
  private isCurrent = false;
  private readonly byIndex = new Map<number, LinkState>();
  /** Set by a writer, since the kernel tells of an IPv6 address without DAD only later, and only on a link that is up. */
  hasStaleAddresses = false;

  read(): NetState {
    this.subscription ??= new Subscription(NETLINK_ROUTE, GROUPS);
    const { isCurrent } = this;
    // A read that fails has used up its notifications, so the next one must read everything.
    this.isCurrent = false;
    const notifications = this.subscription.drain();
    const touched = new Set<number>();
    for (const { type, body } of notifications ?? []) {
      if (LINK_MESSAGES.includes(type)) touched.add(body.readInt32LE(4));
      else if (addressOf(body)) this.hasStaleAddresses = true;
    }
    this.state = (isCurrent && notifications && this.update(touched)) || this.readAll();
    this.isCurrent = true;
    this.hasStaleAddresses = false;
    return this.state;
  }

  private readAll(): NetState {
    const state = retainedNet(this.state, readByNetlink("addresses"));
    this.byIndex.clear();
    for (const link of state.links.values()) this.byIndex.set(link.index, link);
    return state;
  }

  /** Undefined after a rename, since addresses and other links refer to a link by its name. */
  private update(touched: Set<number>): NetState | undefined {
    const { state, byIndex } = this;
    if (touched.size === 0 && !this.hasStaleAddresses) return state;
    const nameOf = (index: number): string | undefined => byIndex.get(index)?.name;
    return withNetlink(NETLINK_ROUTE, (netlink) => {
      let hasChanged = false;
      for (const index of touched) {
        const old = byIndex.get(index);
        const link = retained(
          old,
          readLink(netlink, index, (master) => nameOf(master) ?? readLink(netlink, master, nameOf)?.name),
        );
        if (link === old) continue;
        if (link && old && link.name !== old.name) return undefined;
        hasChanged = true;
        if (link) byIndex.set(index, link);
        else byIndex.delete(index);
        // No notification tells a veth that its other end has left this namespace, or has come back.
        for (const end of [old, link]) if (end?.peerIndex && !end.peerIsElsewhere) touched.add(end.peerIndex);
      }
      return unlessChanged(state, {
        ...state,
        links: hasChanged ? indexBy(byIndex.values(), ({ name }) => name) : state.links,
        addresses: this.hasStaleAddresses ? retained(state.addresses, readAddresses(netlink, nameOf)) : state.addresses,
      });
    });
  }

  close(): void {
    this.subscription?.close();
    this.subscription = undefined;
    this.isCurrent = false;
  }
}
