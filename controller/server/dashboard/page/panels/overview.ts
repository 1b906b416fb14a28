import { isTrue } from "../../../../../resources/conditions.ts";
import type { Choice } from "../address.ts";
import { choiceOf, type Snapshot } from "../data/snapshot.ts";
import { troublesIn } from "../data/troubles.ts";
import { atMost, badge, type Content, h, joined, linkToResource } from "../dom.ts";
import { toneOf } from "../format.ts";

const MAX_TROUBLES = 30;
const MAX_NAMES = 3;
const MAX_GRAPHS = 200;

const WATCHED_KINDS = ["ServiceGraph", "NetworkFunction", "FlowRule", "Lease", "P4Target", "Link"] as const;

const NOUNS = new Map(
  Object.entries({ P4Target: "Target", NetworkFunction: "NF", ServiceGraph: "Graph", FlowRule: "Rule" }),
);
export const nounOf = (kind: string): string => NOUNS.get(kind) ?? kind;

export const refused = (what: string): Content => h("p.muted", `This token may not see ${what}.`);

/** How many of each kind are healthy. A kind that is refused or has no members is left out. */
export function summary({ P4Target: targets, Link: links, NetworkFunction: nfs, FlowRule: rules }: Snapshot): Content {
  const ratio = <T>(all: readonly T[] | undefined, isHealthy: (each: T) => boolean, what: string): Content =>
    all && all.length > 0 && h("span", h("b", `${all.filter(isHealthy).length}/${all.length}`), ` ${what}`);
  return [
    ratio(targets, (target) => isTrue(target, "Ready"), "targets ready"),
    ratio(links, ({ status }) => status.phase === "Up", "links up"),
    ratio(nfs, ({ status }) => status.phase === "Running", "NFs running"),
    ratio(rules, ({ status }) => status.phase === "Active", "rules active"),
  ];
}

export function troubleList(snapshot: Snapshot): Content {
  const groups = troublesIn(snapshot);
  const items = atMost("troubles", MAX_TROUBLES, groups, (group) => {
    const [first] = group;
    const names = atMost(`trouble ${first?.why}`, MAX_NAMES, group, ({ resource }) => linkToResource(resource), "span");
    return (
      first &&
      h(
        "li",
        h(
          "div.row",
          h("span", `${nounOf(first.resource.kind)} `, joined(names, ", ")),
          badge(toneOf(first.state), first.state),
        ),
        h("p.muted", first.why),
      )
    );
  });
  const unseen = WATCHED_KINDS.filter((kind) => !snapshot[kind]).map((kind) => `${nounOf(kind)}s`);
  const isBlind = !snapshot.NetworkFunction;
  const none = unseen.length > 0 ? "Nothing else" : "Nothing";
  return [
    h("h2", "Needs attention"),
    unseen.length > 0 && refused(unseen.join(", ")),
    groups.length > 0 ? h("ul", items) : !isBlind && h("p.muted", `${none} is Pending or broken.`),
  ];
}

export function graphList({ ServiceGraph: graphs }: Snapshot, choice: Choice | undefined): Content {
  const items = atMost("graphs", MAX_GRAPHS, graphs ?? [], (graph) => {
    const link = linkToResource(graph);
    if (choice?.kind === graph.kind && choice.name === choiceOf(graph).name) link.ariaCurrent = "true";
    return h("li.row", link, badge(toneOf(graph.status.phase), graph.status.phase));
  });
  const none = graphs ? h("p.muted", "Apply a ServiceGraph, and choose it here to see its path.") : refused("graphs");
  return [h("h2", "Graphs"), items.length > 0 ? h("ul", items) : none];
}
