import type { Desired, Node } from "nucleon/internal";

export interface Finding {
  check: "access" | "configuration" | "program" | "switch" | "kernel" | "sysctl" | "mtu";
  subject: string;
  /** A warning does not stop the node as it is now. */
  status: "ok" | "warning" | "failed";
  message: string;
  cure?: string;
}

/** The node with whatever facts could be had, and what it should hold. */
export interface Patient {
  node: Node;
  desired: Desired;
}

type Topic = Pick<Finding, "check" | "subject">;

export const healthy = (topic: Topic, message: string): Finding => ({ ...topic, status: "ok", message });

export const ailing = (topic: Topic, isSerious: boolean, message: string, cure: string): Finding => ({
  ...topic,
  status: isSerious ? "failed" : "warning",
  message,
  cure,
});
