import { NucleonError } from "../../errors.ts";

/** Something that an edit of the cloud file would do, and that its author may not have meant. */
export interface Risk {
  message: string;
  cure: string;
}

export function requireConfirmation(risks: readonly Risk[]): void {
  if (risks[0])
    throw new NucleonError(
      "needs-confirmation",
      risks.map(({ message }) => message).join("\n"),
      `${risks[0].cure} If the edit is meant, run again with --yes.`,
    );
}
