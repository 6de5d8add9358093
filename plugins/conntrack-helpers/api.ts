// Conntrack helpers in the server's API, at routers/ID/conntrack_helpers, and for its agents.
import {
  type ApiPlugin,
  computed,
  differsIn,
  fromKind,
  identified,
  owned,
  pick,
  pulledRows,
  pushChanges,
  type ResourceHooks,
  ROUTER,
  refuseFaults,
  versioned,
} from "../server/sdk.ts";
import { type HelperRow, migrations } from "./api-table.ts";
import { allowedHelpers } from "./options.ts";
import { choiceFaults } from "./rules.ts";

const helpers = fromKind("conntrack_helpers", {
  path: "routers/:router_id/conntrack_helpers",
  parent: ROUTER,
  common: {
    ...identified,
    project_id: { ...owned.project_id, hidden: true },
    tenant_id: { ...owned.tenant_id, hidden: true },
  },
  async prepare({ db, config }, row, _, before) {
    const allowed = config.get(allowedHelpers);
    const named = allowed.filter(({ helper }) => helper === row.helper);
    if (differsIn({ before, after: row }, "helper", "protocol")) refuseFaults(choiceFaults(row, named, allowed));
    return { ...row, project_id: (await db.get("routers", row.router_id)).project_id };
  },
});

const summaryOf = (row: HelperRow): object => pick(row, "protocol", "port", "helper");

const routerHooks: ResourceHooks<"routers"> = {
  attributes: { conntrack_helpers: computed() },
  async compute({ db }, routers) {
    const rows = await db.all("conntrack_helpers", { router_id: routers.map(({ id }) => id) });
    const byRouter = Map.groupBy(rows, (row) => row.router_id);
    return ({ id }) => ({ conntrack_helpers: (byRouter.get(id) ?? []).map(summaryOf) });
  },
};

const objectOf = (row: HelperRow): object =>
  versioned("ConntrackHelper", "1.0", { ...pick(row, "id", "router_id"), ...summaryOf(row) });

export const api: ApiPlugin = {
  name: "conntrack_helper",
  requires: ["router"],
  extensions: {
    "l3-conntrack-helper": "Conntrack helpers",
    "expose-l3-conntrack-helper": "conntrack_helpers on routers",
  },
  migrations,
  resources: [helpers],
  hooks: { routers: routerHooks },
  pulls: {
    ConntrackHelper: async (context, filter) =>
      (await pulledRows(context, "conntrack_helpers", filter, "router_id")).map(objectOf),
  },
  notify: (_, out) => pushChanges(out, "conntrack_helpers", "ConntrackHelper-1.0", objectOf),
};
