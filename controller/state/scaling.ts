import { qualified } from "../../resources/resource.ts";
import { followsTraffic, instancesOf, type ScalingPolicy } from "../../resources/scaling-policy.ts";
import { deploymentName, type GraphFunction, type ServiceGraph } from "../../resources/service-graph.ts";
import { defineIndex, derive, type Fleet } from "./fleet.ts";

const targetsOf = ({ metadata: { namespace }, spec }: ScalingPolicy): string[] =>
  spec.targets.map((name) => qualified({ name, namespace }));

/** ScalingPolicies, by NAMESPACE/NAME of each Deployment that they scale. */
export const policiesScaling = defineIndex("ScalingPolicy", targetsOf);

/** Those of them that follow traffic, which are also all under "". */
const policiesMetering = defineIndex("ScalingPolicy", (policy) =>
  followsTraffic(policy) ? ["", ...targetsOf(policy)] : [],
);

/** Whether anything needs rates at all. */
export const isAnyMetered = (fleet: Fleet): boolean => fleet.has(policiesMetering, "");

/** Whether something needs the rates of the traffic into the Deployment NAMESPACE/NAME. */
export const isMetered = (fleet: Fleet, deployment: string): boolean => fleet.has(policiesMetering, deployment);

/** The count that a ScalingPolicy gives the Deployment NAMESPACE/NAME, if one names it. */
const scaledCount = derive((fleet, deployment: string): number | undefined => {
  const [policy] = fleet.lookup(policiesScaling, deployment);
  return policy && instancesOf(policy);
});

/** A graph's function with the `replicas` that are in force: a ScalingPolicy's count overrides what is written. */
export function asScaled(fleet: Fleet, graph: ServiceGraph, name: string, written: GraphFunction): GraphFunction {
  const replicas = scaledCount(fleet, qualified({ ...graph.metadata, name: deploymentName(graph, name) }));
  return replicas === undefined ? written : { ...written, replicas };
}
