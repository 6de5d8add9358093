import { Serve } from "./commands/serve.ts";
import { AddToken, ListTokens, RemoveToken, ShowToken } from "./commands/tokens.ts";
import { Export, Import } from "./commands/transfer.ts";

export { SERVER_OPTIONS } from "./options.ts";

export const commands = {
  server: Serve,
  "server:export": Export,
  "server:import": Import,
  "server:token:add": AddToken,
  "server:token:list": ListTokens,
  "server:token:remove": RemoveToken,
  "server:token:show": ShowToken,
};
