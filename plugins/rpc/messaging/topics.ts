/** The topics that a server answers on. */
export const Topic = {
  CORE: "q-plugin",
  L3: "q-l3-plugin",
  METERING: "q-metering-plugin",
  REPORTS: "q-reports-plugin",
  TRUNK: "trunk",
} as const;
