import { Code, ConnectError } from "@connectrpc/connect";
import type { Explanation } from "../../../scheduler/explain.ts";
import { addressOf, type Choice, chosenNamespace, currentChoice, takeToken } from "./address.ts";
import { createFeed, type Feed } from "./data/feed.ts";
import { networkOf } from "./data/network.ts";
import { type Rates, ratesBetween, type Sample } from "./data/rates.ts";
import { choiceOf, named, type Snapshot, shortName } from "./data/snapshot.ts";
import { badge, byId, h, show } from "./dom.ts";
import { createMap } from "./map/map.ts";
import { spotlightOn } from "./map/spotlight.ts";
import { calendar } from "./panels/calendar.ts";
import { details } from "./panels/details.ts";
import { eventList } from "./panels/events.ts";
import { graphList, summary, troubleList } from "./panels/overview.ts";
import { repeat } from "./repeat.ts";

const LIST_MS = 1000;
const COUNTERS_MS = 2000;
const ASK_AGAIN = "Run “p4fleet dashboard”, and open the address that it prints.";

const [token, namespace] = [takeToken(), chosenNamespace()];
const choose = (choice: Choice | undefined): void => location.assign(addressOf(choice));
const map = createMap(byId("map"), choose);

let snapshot: Snapshot | undefined;
let rates: Rates | undefined;
let explained: { name: string; explanation: Explanation | undefined } | undefined;
/** What the search box offers, by the text that it shows. */
let findable = new Map<string, Choice>();

function render(): void {
  if (!snapshot) return;
  const choice = currentChoice();
  const network = networkOf(snapshot, rates);
  const explanation = explained?.name === choice?.name ? explained?.explanation : undefined;
  map.draw(network, spotlightOn(choice, snapshot, network));
  show("summary", [namespace && h("span", "Namespace ", h("b", namespace)), summary(snapshot)]);
  show("details", choice && details(choice, snapshot, network, explanation));
  show("waiting", troubleList(snapshot));
  show("graphs", graphList(snapshot, choice));
  const empty = snapshot.P4Target
    ? "No targets yet. Start an agent, or try “p4fleet lab up”."
    : "Nothing of yours is on a target.";
  show("notice", network.targets.size === 0 && empty);

  const choices = [
    ...(snapshot.NetworkFunction ?? []).map(choiceOf),
    ...[...network.links.keys()].map((name) => ({ kind: "Link", name })),
    ...[...network.targets.keys()].map((name) => ({ kind: "P4Target", name })),
  ];
  findable = new Map(choices.map((each) => [shortName(each.name), each]));
  show(
    "names",
    [...findable.keys()].toReversed().map((name) => h("option", name)),
  );
}

async function refresh(feed: Feed): Promise<void> {
  const before = snapshot;
  snapshot = await feed.snapshot();
  if (snapshot !== before) render();
  show("leases", calendar(snapshot, Date.now()));
  show("events", eventList(snapshot, Date.now()));
  show("connection", badge("light", "Live"));
  document.body.classList.remove("stale");
  if (snapshot !== before) void explain(feed);
}

/** Asks why the chosen NF has no target. If that fails, the NF's own condition is still shown. */
async function explain(feed: Feed): Promise<void> {
  const { kind, name = "" } = currentChoice() ?? {};
  const nf = kind === "NetworkFunction" ? named(snapshot?.NetworkFunction, name) : undefined;
  if (!nf || nf.status.placement) return;
  const explanation = await feed.explain(nf.metadata.namespace ?? "", nf.metadata.name).catch(() => undefined);
  explained = { name, explanation };
  render();
}

function lose(error: unknown): void {
  const { code, rawMessage } = ConnectError.from(error);
  if (code === Code.Unauthenticated) {
    snapshot = {};
    render();
    for (const panel of ["details", "waiting", "graphs", "leases", "events"]) show(panel, []);
    show("connection", badge("full", "Signed out"));
    show("notice", `The controller does not know this token. ${ASK_AGAIN}`);
  } else {
    show("connection", [h("span.muted", `${rawMessage} `), badge("busy", "Reconnecting")]);
    document.body.classList.add("stale");
  }
}

function follow(feed: Feed): void {
  let last: Sample | undefined;
  const measure = (sample: Sample | undefined): void => {
    if (!last && !sample) return;
    rates = last && sample && ratesBetween(last, sample, snapshot?.FlowRule ?? []);
    last = sample;
    render();
  };
  const count = async (): Promise<void> => {
    // Switches answer at once, so this is when they were read, even if a dead one holds the answer up.
    const atMs = performance.now();
    const rules = await feed.ruleCounters();
    measure(rules && { atMs, rules });
  };
  void repeat(LIST_MS, () => refresh(feed), lose);
  void repeat(COUNTERS_MS, count, () => measure(undefined));
}

const feed = token === undefined ? undefined : createFeed(token, namespace);
if (feed) follow(feed);
else show("notice", `This page needs a token. ${ASK_AGAIN}`);

addEventListener("hashchange", () => {
  if (takeToken() !== token || chosenNamespace() !== namespace) return location.reload();
  render();
  if (currentChoice()) {
    map.frame();
    byId("details").scrollIntoView({ block: "nearest" });
  }
  if (feed) void explain(feed);
});
byId("fit").addEventListener("click", () => {
  choose(undefined);
  render();
  map.frame();
});
byId("find").addEventListener("change", ({ target }) => {
  const found = target instanceof HTMLInputElement ? findable.get(target.value.trim()) : undefined;
  if (found) choose(found);
});
