import type { Transaction } from "./storage/transaction.ts";

/** What the `openstack` client needs in its clouds.yaml. There is no Keystone, so the token goes straight to the API. */
export const cloudsOf = (endpoint: string, token: string): object => ({
  // openstacksdk 4.4 sends the token "None", unless it also stands outside `auth`.
  clouds: { nucleon: { auth_type: "admin_token", auth: { endpoint, token }, token } },
});

export async function rememberUrl({ query }: Transaction, value: string): Promise<void> {
  await query
    .insertInto("facts")
    .values({ name: "url", value })
    .onConflict((clash) => clash.column("name").doUpdateSet({ value }))
    .execute();
}

/** Where the server listened when it last started. */
export const lastUrl = async ({ query }: Transaction): Promise<string | undefined> =>
  (await query.selectFrom("facts").select("value").where("name", "=", "url").executeTakeFirst())?.value;
