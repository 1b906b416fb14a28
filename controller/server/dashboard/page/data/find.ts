import { qualified, type Resource } from "../../../../../resources/resource.ts";
import type { Choice } from "../address.ts";
import type { Network } from "./network.ts";
import { choiceOf, type Snapshot, shortName, withoutHash } from "./snapshot.ts";

/** Something that can be found, with the names that it goes by. */
export interface Findable {
  readonly kind: string;
  readonly choice: Choice;
  readonly names: readonly [shown: string, ...others: string[]];
  /** For a config, the NF that it leads to. */
  readonly usedBy?: string;
}

/** The kind of a Choice that stands for all that matches its name. */
export const SEARCH = "Search";

/** An Endpoint has no details of its own, and leads to its target's. A config leads to those of each NF that uses it. */
export function findablesIn(snapshot: Snapshot, { targets, links }: Network): Findable[] {
  const { ServiceGraph = [], NetworkFunction = [], FlowRule = [], Lease = [] } = snapshot;
  const namesOf = (resource: Resource): Findable["names"] => [
    shortName(qualified(resource.metadata)),
    resource.metadata.name,
    withoutHash(resource),
  ];
  return [
    ...[...targets.values()].flatMap(({ name, endpoints }): Findable[] => {
      const choice = { kind: "P4Target", name };
      return [
        { kind: choice.kind, choice, names: [name] },
        ...endpoints.map((endpoint) => ({ kind: endpoint.kind, choice, names: namesOf(endpoint) })),
      ];
    }),
    ...[...links.keys()].map((name): Findable => ({ kind: "Link", choice: { kind: "Link", name }, names: [name] })),
    ...[...ServiceGraph, ...NetworkFunction, ...FlowRule, ...Lease].map((resource) => ({
      kind: resource.kind,
      choice: choiceOf(resource),
      names: namesOf(resource),
    })),
    ...NetworkFunction.flatMap((nf): Findable[] => {
      const config = nf.spec.configRef?.name;
      return config ? [{ kind: "Config", choice: choiceOf(nf), names: [config], usedBy: namesOf(nf)[0] }] : [];
    }),
  ];
}

/** Those that have the whole of `text` as a name, or else as part of one, in either case. The map shortens names with an ellipsis. */
export function matching(text: string, all: readonly Findable[]): Findable[] {
  const wanted = text.trim().toLowerCase();
  const having = (test: (name: string) => boolean): Findable[] =>
    all.filter(({ names }) => names.some((name) => test(name.toLowerCase())));
  const exact = having((name) => name === wanted);
  return exact.length > 0 ? exact : having((name) => wanted.split("…").every((part) => name.includes(part)));
}
