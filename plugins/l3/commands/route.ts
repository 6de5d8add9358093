import { Args, Flags } from "@oclif/core";
import {
  ChangeCommand,
  type CloudIndex,
  flagLocator,
  invalidInput,
  listOf,
  type ModelEdit,
  NodeCommand,
  NucleonError,
  nameOf,
  networkOf,
  parsePrefixed,
  quote,
  type Router,
  repeatable,
  table,
} from "nucleon/internal";

const args = { destination: Args.string({ description: "A CIDR.", required: true, ignoreStdin: true }) };
const routerFlag = {
  router: Flags.string({ summary: "The router; not needed while there is only one.", helpValue: "NAME" }),
};

function destinationOf(text: string): string {
  const cidr = parsePrefixed(text);
  if (!cidr) throw invalidInput("destination", `${quote(text)} is not a CIDR`, "For example: 192.168.0.0/16");
  return networkOf(cidr);
}

function routerMeant(cloud: CloudIndex, name: string | undefined): Router {
  const [only, other] = cloud.cloud.routers;
  if (name !== undefined) return cloud.requireNamed("routers", name);
  if (only && !other) return only;
  throw invalidInput(
    "--router",
    only ? "there are several routers" : "there is no router",
    "`nucleon l3 router list` shows them.",
  );
}

/** Gives the destination exactly these next hops. Its place in the list is kept, so that a repeat changes nothing. */
function setNextHops(edit: ModelEdit, router: Router, destination: string, nexthops: readonly string[]): void {
  const others = router.routes.filter((route) => route.destination !== destination);
  const place = router.routes.findIndex((route) => route.destination === destination);
  const routes = others.toSpliced(
    place < 0 ? others.length : place,
    0,
    ...nexthops.map((nexthop) => ({ destination, nexthop })),
  );
  edit.put("routers", router, { routes }, flagLocator(`route ${destination}`, { routes: "--via" }));
}

class Add extends ChangeCommand {
  static override summary = "Give a router a route, or change its next hops.";
  static override examples = ["<%= config.bin %> <%= command.id %> 192.168.0.0/16 --via 10.0.1.10 --router edge"];
  static override args = args;
  static override flags = { ...routerFlag, via: repeatable("The next hop; several share the traffic.", "IP") };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Add);
    const nexthops = listOf(flags.via) ?? [];
    if (nexthops.length === 0) throw invalidInput("--via", "is required", "Name the neighbour that leads there.");
    await this.change({
      edit: (edit) =>
        setNextHops(edit, routerMeant(edit.stored, flags.router), destinationOf(args.destination), nexthops),
    });
  }
}

class Remove extends ChangeCommand {
  static override summary = "Take a route from a router.";
  static override examples = ["<%= config.bin %> <%= command.id %> 192.168.0.0/16 --router edge"];
  static override args = args;
  static override flags = routerFlag;

  async run(): Promise<void> {
    const { args, flags } = await this.input(Remove);
    const destination = destinationOf(args.destination);
    await this.change({
      edit: (edit) => {
        const router = routerMeant(edit.stored, flags.router);
        if (router.routes.some((route) => route.destination === destination))
          setNextHops(edit, router, destination, []);
        else edit.problems.warn(`router ${nameOf(router)} has no route to ${destination}`);
      },
    });
  }
}

abstract class Listing extends NodeCommand {
  static override flags = routerFlag;

  protected showRoutes(name: string | undefined, destination?: string): Promise<void> {
    return this.stored((node) => {
      const routes = (name === undefined ? node.cloud.routers : [node.requireNamed("routers", name)])
        .flatMap((router) => router.routes.map((route) => ({ ...route, router_id: router.id, router: nameOf(router) })))
        .filter((route) => (destination ?? route.destination) === route.destination);
      if (destination && routes.length === 0)
        throw new NucleonError(
          "not-found",
          `there is no route to ${destination}`,
          "`nucleon l3 route list` shows them.",
        );
      this.show({ routes }, () =>
        table(
          ["router", "destination", "via"],
          routes.map((route) => [route.router, route.destination, route.nexthop]),
        ),
      );
    });
  }
}

class List extends Listing {
  static override summary = "List the routers' extra routes.";
  static override examples = ["<%= config.bin %> <%= command.id %> --router edge"];

  async run(): Promise<void> {
    await this.showRoutes((await this.input(List)).flags.router);
  }
}

class Show extends Listing {
  static override summary = "Show the extra routes to one destination.";
  static override examples = ["<%= config.bin %> <%= command.id %> 192.168.0.0/16"];
  static override args = args;

  async run(): Promise<void> {
    const { args, flags } = await this.input(Show);
    await this.showRoutes(flags.router, destinationOf(args.destination));
  }
}

export const routeCommands = {
  "l3:route:add": Add,
  "l3:route:remove": Remove,
  "l3:route:list": List,
  "l3:route:show": Show,
};
