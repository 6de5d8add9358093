import type { Context } from "../api/types.ts";
import { anyOf, is } from "../storage/transaction.ts";
import { faultyIds } from "./node-faults.ts";
import { savePort } from "./port-store.ts";

/** Sets the status ERROR on what nodes report faults for, and clears it elsewhere. A subnet's fault shows on its network. */
export async function settleErrors(context: Context): Promise<void> {
  const { db } = context;
  const concerned = (ids: string[]) => anyOf([is("status", "ERROR"), db.among("id", ids)]);
  const subnets = await db.all("subnets", { id: await faultyIds(context, "subnets") });
  const faulty = {
    networks: [...(await faultyIds(context, "networks")), ...subnets.map(({ network_id }) => network_id)],
    routers: await faultyIds(context, "routers"),
  };
  for (const table of ["networks", "routers"] as const)
    for (const row of await db.all(table, concerned(faulty[table])))
      if (row.status !== "DOWN")
        await db.update(table, row, { status: faulty[table].includes(row.id) ? "ERROR" : "ACTIVE" });
  for (const port of await db.all("ports", concerned(await faultyIds(context, "ports"))))
    await savePort(context, port, {});
}
