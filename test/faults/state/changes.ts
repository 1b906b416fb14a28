import type { NetworkFunction } from "../../../resources/network-function.ts";
import { deployment, endpoint, nf, rule } from "../../support/manifests.ts";
import { testProgram } from "../../support/stamps.ts";
import { STAMP_HOSTS, SWITCHES } from "../wiring.ts";
import type { Manifest } from "../workload.ts";

export const PROGRAM = testProgram("stamp");

/** A stand-alone NF and a Deployment, each with the destination port of its packets. */
export const STAMPERS = { "stamp-alone": 80, "stamp-group": 81 };
export type Stamper = keyof typeof STAMPERS;
export const STAMPER_NAMES = Object.keys(STAMPERS) as Stamper[];

/** Replicas and predecessors have names that begin with their owner's. */
export const stamperOf = (name: string): Stamper | undefined => STAMPER_NAMES.find((each) => name.startsWith(each));

export const WIRING: readonly Manifest[] = [
  ...Object.entries(STAMP_HOSTS).map(([name, port]) => endpoint(name, port)),
  ...Object.entries(STAMPERS).flatMap(([name, port]) => [
    rule(`to-${name}`, "sender", `${name}:in`, { protocol: "tcp", tpDst: port }),
    rule(`from-${name}`, `${name}:out`, "receiver"),
  ]),
];

/** What is asked for. */
export interface Layout {
  readonly aloneOn: string;
  readonly replicas: number;
  /** A new one starts a rollout. */
  readonly version: number;
  readonly neighbourOn?: string;
  readonly drained?: string;
}

export const alone = (targetName: string): Manifest => nf("stamp-alone", { p4File: PROGRAM.p4File, targetName });
export const neighbour = (targetName?: string): Manifest => nf("neighbour", { targetName });

export const manifestsOf = ({ aloneOn, replicas, version, neighbourOn }: Layout): Manifest[] => [
  alone(aloneOn),
  deployment("stamp-group", replicas, { p4File: PROGRAM.p4File, priority: version }),
  ...(neighbourOn ? [neighbour(neighbourOn)] : []),
];

/** Whether the stampers are where a layout wants them. That they are also at rest is checked elsewhere. */
export function isLaidOut({ aloneOn, replicas, version, drained }: Layout, nfs: readonly NetworkFunction[]): boolean {
  const [lone, group] = STAMPER_NAMES.map((name) => nfs.filter(({ metadata }) => stamperOf(metadata.name) === name));
  return (
    lone.length === 1 &&
    lone[0].status.placement?.target === aloneOn &&
    group.length === replicas &&
    group.every(({ spec }) => spec.priority === version) &&
    nfs.every(({ status }) => !status.transfer && (!drained || status.placement?.target !== drained))
  );
}

export const otherThan = (target: string, choice: number): string => SWITCHES.filter((each) => each !== target)[choice];

export interface Change {
  readonly subject: Stamper;
  readonly isRelink?: boolean;
  /** `target` is where the subject is. */
  edit(layout: Layout, target: string, choice: number): Partial<Layout>;
}

export const CHANGES: Readonly<Record<string, Change>> = {
  drain: { subject: "stamp-group", edit: (_, target) => ({ drained: target }) },
  "rolling update": { subject: "stamp-group", edit: ({ version }) => ({ version: version + 1 }) },
  growth: { subject: "stamp-group", edit: (_, __, choice) => ({ replicas: 2 + choice }) },
  "new targetName": { subject: "stamp-alone", edit: (_, target, choice) => ({ aloneOn: otherThan(target, choice) }) },
  "relink of a replica": { subject: "stamp-group", isRelink: true, edit: (_, target) => ({ neighbourOn: target }) },
  "relink of a lone NF": { subject: "stamp-alone", isRelink: true, edit: (_, target) => ({ neighbourOn: target }) },
};
