import { type Fault, formatPath, isInherited } from "nucleon/internal";
import { ApiError } from "./errors.ts";

export const describeFault = ({ path, message, hint }: Fault): string =>
  `${[formatPath(path), message].filter(Boolean).join(": ")}. ${hint}`;

export const refusalOf = (fault: Fault): ApiError =>
  new ApiError(fault.conflict ? 409 : 400, fault.code, describeFault(fault));

/** Refuses the first fault that the resource did not have before the request. */
export function refuseFaults(faults: Iterable<Fault>, before: readonly Fault[] = []): void {
  const fault = [...faults].find((found) => !isInherited(found, before));
  if (fault) throw refusalOf(fault);
}
