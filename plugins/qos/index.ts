import { type Feature, listCommand, showCommand } from "nucleon/internal";
import { renderQos } from "./render.ts";
import { policyView } from "./views.ts";

export const commands = { "qos:list": listCommand(policyView), "qos:show": showCommand(policyView) };

export const features: Feature[] = [{ name: "qos", agent: "ovs", render: renderQos }];
