// What js-yaml 4.3 has, and its published types lack.
import "js-yaml";

declare module "js-yaml" {
  export const types: Record<"null" | "bool" | "merge", Type>;
  interface LoadOptions {
    maxDepth?: number;
    maxTotalMergeKeys?: number;
  }
  interface State {
    tag: string | null;
  }
}
