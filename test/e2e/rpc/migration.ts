import type { TestCloud } from "./cloud.ts";

/** Nova's requests for one live migration, each a step of its own. */
export function novaSteps({ neutron, id }: TestCloud, name: string, source: string, destination: string) {
  const [port, bindings] = [`ports/${id[name]}`, `ports/${id[name]}/bindings`];
  const setProfile = (profile: object) => neutron.api("PUT", port, { port: { "binding:profile": profile } });
  const forget = async (host: string) => {
    await neutron.api("DELETE", `${bindings}/${host}`);
    await setProfile({});
  };
  return {
    /** Returns the INACTIVE binding. */
    async bind() {
      const { binding } = await neutron.api("POST", bindings, { binding: { host: destination } });
      await setProfile({ migrating_to: destination });
      return binding;
    },
    activate: () => neutron.api("PUT", `${bindings}/${destination}/activate`),
    cleanUp: () => forget(source),
    abort: () => forget(destination),
  };
}
