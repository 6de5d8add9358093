import type { CloudBuilder } from "./builder.ts";

export function policyOf(cloud: CloudBuilder, id: string | null = null): string | null {
  const known = cloud.shared.policies?.get(id);
  if (!known) return null;
  cloud.add("qos_policies", [known.policy]);
  cloud.warn(...known.warnings);
  return id;
}
