/** The seed of the random e2e tests. A failure names it, and NUCLEON_SEED runs the same cases again. */
export const SEED = Number(process.env.NUCLEON_SEED ?? 1);

/** NUCLEON_LONG=1 runs many more cases than CI has time for. */
export const LONG = Boolean(process.env.NUCLEON_LONG);
