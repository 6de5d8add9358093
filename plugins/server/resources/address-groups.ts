import { field, listSome, unique } from "nucleon/internal";
import { addressGroupKind, groupSizeFaults } from "../../firewall/index.ts";
import { fixed, named, parse } from "../api/attributes.ts";
import { badRequest, conflict, notFound } from "../api/errors.ts";
import { refuseFaults } from "../api/faults.ts";
import { lookUpOwn, pick, presentOne, resource } from "../api/resource.ts";
import { type Route, unwrap } from "../api/routes.ts";
import { ADDRESS_GROUP } from "./kinds.ts";

export const addressGroups = resource({
  ...ADDRESS_GROUP,
  path: "address-groups",
  attributes: { ...named, addresses: fixed(addressGroupKind.schema().shape.addresses) },
  create({ db }, { name, addresses }, base) {
    const group = { ...base, name, addresses: unique(addresses) };
    refuseFaults(groupSizeFaults(group));
    return db.insert("address_groups", group);
  },
  update: ({ db }, group, values) => db.update("address_groups", group, pick(values, "name", "description")),
  async remove({ db }, group) {
    const rule = await db.first("security_group_rules", { remote_address_group_id: group.id });
    if (rule) throw conflict("AddressGroupInUse", `Security group rule ${rule.id} refers to the address group.`);
    await db.delete("address_groups", group);
  },
});

const editing = (action: string, edit: (held: Set<string>, given: Set<string>) => Set<string>): Route => ({
  method: "PUT",
  path: `address-groups/:id/${action}`,
  async handle(context, { param, body }) {
    const group = await lookUpOwn(context, ADDRESS_GROUP, param("id"));
    const given = parse(field.list(field.prefix), unwrap(body, "addresses"), "addresses");
    const addresses = [...edit(new Set(group.addresses), new Set(given))];
    refuseFaults(groupSizeFaults({ addresses }), groupSizeFaults(group));
    return {
      address_group: await presentOne(
        context,
        addressGroups,
        await context.db.update("address_groups", group, { addresses }),
      ),
    };
  },
});

export const addressGroupRoutes: Route[] = [
  editing("add_addresses", (held, given) => {
    const twice = [...given.intersection(held)];
    if (twice.length > 0) throw badRequest("AddressesAlreadyExist", `The group already has ${listSome(twice)}.`);
    return held.union(given);
  }),
  editing("remove_addresses", (held, given) => {
    const absent = [...given.difference(held)];
    if (absent.length > 0) throw notFound("AddressesNotFound", `The group does not have ${listSome(absent)}.`);
    return held.difference(given);
  }),
];
