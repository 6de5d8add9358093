import { digest } from "../util/text.ts";

// A cookie is a 16-bit mark ("nu"), then 48 bits of a hash of the owner: a resource's id, or a name such as "firewall".

const WRITTEN = "0x6e75";
const LEARNED = "0x6e76";

export const cookieOf = (owner: string): string => WRITTEN + digest(owner).slice(0, 12);
export const learnedCookie = (cookieName: string): string => LEARNED + digest(cookieName).slice(0, 12);

/** The cookie and the mask that match every flow that we wrote. */
export const OUR_COOKIES = { cookie: BigInt(WRITTEN) << 48n, mask: 0xffffn << 48n };

export const isOurCookie = (cookie: string): boolean => cookie.length === 18 && cookie.startsWith(WRITTEN);
export const isLearnedCookie = (cookie: string): boolean => cookie.length === 18 && cookie.startsWith(LEARNED);
