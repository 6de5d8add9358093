import { type Fault, formatPath, isInherited } from "nucleon/internal";
import { ApiError } from "./errors.ts";

const CONFLICTS = ["OverlappingAllocationPools", "GatewayConflictWithAllocationPools"];

export const describeFault = ({ path, message, hint }: Fault): string =>
  `${[formatPath(path), message].filter(Boolean).join(": ")}. ${hint}`;

/** Refuses the first fault that the resource did not have before the request. */
export function refuseFaults(faults: readonly Fault[], before: readonly Fault[] = []): void {
  const fault = faults.find((found) => !isInherited(found, before));
  if (fault)
    throw new ApiError(fault.conflict || CONFLICTS.includes(fault.code) ? 409 : 400, fault.code, describeFault(fault));
}
