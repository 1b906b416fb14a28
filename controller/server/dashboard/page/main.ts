import "./no-eval.ts";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Explanation } from "../../../scheduler/explain.ts";
import { addressOf, type Choice, chosenNamespace, currentChoice, takeToken } from "./address.ts";
import { createFeed, type Feed } from "./data/feed.ts";
import { type Findable, findablesIn, matching, SEARCH } from "./data/find.ts";
import { History } from "./data/history.ts";
import { LiveReader, type Subject } from "./data/live.ts";
import { type Network, networkOf } from "./data/network.ts";
import { linkRates, type Rates, ratesBetween, type Sample } from "./data/rates.ts";
import { named, type Snapshot } from "./data/snapshot.ts";
import { badge, byId, type Content, h, openList, show } from "./dom.ts";
import { createMap } from "./map/map.ts";
import { spotlightOn } from "./map/spotlight.ts";
import { calendar } from "./panels/calendar.ts";
import { details } from "./panels/details.ts";
import { eventList } from "./panels/events.ts";
import { liveDetails, READ_AGAIN } from "./panels/live.ts";
import { graphList, summary, troubleList } from "./panels/overview.ts";
import { repeat } from "./repeat.ts";

const LIST_MS = 1000;
const COUNTERS_MS = 2000;
/** A controller that takes longer than this may be frozen, so the page stops calling itself live. */
const OVERDUE_MS = 3000;
const ASK_AGAIN = "Run “p4fleet dashboard”, and open the address that it prints.";

const [token, namespace] = [takeToken(), chosenNamespace()];
const choose = (choice: Choice | undefined): void => location.assign(addressOf(choice));
const map = createMap(byId("map"), choose);
const feed = token === undefined ? undefined : createFeed(token, namespace);
const live = feed && new LiveReader(feed);
const linkHistory = new History();

let snapshot: Snapshot | undefined;
let rates: Rates | undefined;
let explained: { name: string; explanation: Explanation | undefined } | undefined;
let findables: Findable[] = [];

function render(): void {
  if (!snapshot) return;
  const choice = currentChoice();
  const network = networkOf(snapshot, rates);
  map.draw(network, spotlightOn(choice, snapshot, network));
  show("summary", [
    namespace && h("span", "Namespace ", h("b", namespace)),
    snapshot.isPartial && h("span", "Your own load only"),
    summary(snapshot),
  ]);
  showDetails(snapshot, network);
  show("waiting", troubleList(snapshot));
  show("graphs", graphList(snapshot, choice));
  showTimes(snapshot);
  const empty = !snapshot.NetworkFunction
    ? "This token may not see this namespace."
    : snapshot.P4Target
      ? "No targets yet. Start an agent, or try “p4fleet lab up”."
      : "Nothing of yours is on a target.";
  show("notice", network.targets.size === 0 && empty);

  findables = findablesIn(snapshot, network);
  show(
    "names",
    [...new Set(findables.map(({ names: [shown] }) => shown))].map((name) => h("option", name)),
  );
}

/** The chosen NF or rule, if its switches have something to say of it. */
function chosenSubject(): Subject | undefined {
  const { kind, name = "" } = currentChoice() ?? {};
  if (kind === "FlowRule") return named(snapshot?.FlowRule, name);
  const nf = kind === "NetworkFunction" ? named(snapshot?.NetworkFunction, name) : undefined;
  return nf?.status.loaded && nf;
}

function showDetails(shown: Snapshot, network: Network): void {
  const [choice, subject] = [currentChoice(), chosenSubject()];
  const explanation = explained?.name === choice?.name ? explained?.explanation : undefined;
  show("details", [
    choice && details(choice, shown, network, { explanation, linkHistory }),
    subject && liveDetails(subject, live?.latest(subject), Date.now()),
  ]);
}

function showReading(): void {
  if (snapshot && chosenSubject()) showDetails(snapshot, networkOf(snapshot, rates));
}

async function readChosen(hasAsked = false): Promise<void> {
  if (!live) return;
  // While the answer is awaited, the reading that is shown grows old.
  const ageing = setInterval(showReading, COUNTERS_MS);
  await live.read(chosenSubject(), hasAsked).finally(() => clearInterval(ageing));
  showReading();
}

/** These panels change as time passes. */
function showTimes(shown: Snapshot): void {
  show("leases", calendar(shown, Date.now()));
  show("events", eventList(shown, Date.now()));
}

function showStale(...why: Content[]): void {
  show("connection", why);
  document.body.classList.add("stale");
}

async function refresh(feed: Feed): Promise<void> {
  const before = snapshot;
  const overdue = setTimeout(showStale, OVERDUE_MS, badge("busy", "No answer"));
  snapshot = await feed.snapshot().finally(() => clearTimeout(overdue));
  if (snapshot === before) showTimes(snapshot);
  else render();
  show("connection", badge("light", "Live"));
  document.body.classList.remove("stale");
  if (snapshot !== before) void explain(feed);
  if (!before) void readChosen();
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

function find({ target }: Event): void {
  const text = target instanceof HTMLInputElement ? target.value.trim() : "";
  if (!text) return;
  const [only, ...more] = matching(text, findables);
  choose(only && more.length === 0 ? only.choice : { kind: SEARCH, name: text });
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
    showStale(h("span.muted", `${rawMessage} `), badge("busy", "Reconnecting"));
  }
}

function recordLinkLoad(): void {
  const ends = [...networkOf(snapshot ?? {}, rates).links.values()].flatMap(({ ends }) => ends);
  linkHistory.record(
    performance.now(),
    ends.map(({ port, measured }) => [port, measured?.mbps]),
  );
}

function follow(feed: Feed): void {
  let last: Sample | undefined;
  const measure = (measured: Rates | undefined): void => {
    if (!rates && !measured) return;
    rates = measured;
    recordLinkLoad();
    render();
  };
  const count = async (): Promise<void> => {
    const links = snapshot?.isPartial ? undefined : await feed.counters("Link");
    if (links) return measure(linkRates(links));
    // Switches answer at once, so this is when they were read, even if a dead one holds the answer up.
    const atMs = performance.now();
    const rules = await feed.counters("FlowRule");
    const before = last;
    last = rules && { atMs, rules };
    measure(before && last && ratesBetween(before, last, (snapshot?.everywhere ?? snapshot)?.FlowRule ?? []));
  };
  void repeat(LIST_MS, () => refresh(feed), lose);
  void repeat(COUNTERS_MS, count, () => measure(undefined));
  void repeat(COUNTERS_MS, readChosen, lose);
}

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
  void readChosen();
});
byId("fit").addEventListener("click", () => {
  choose(undefined);
  render();
  map.frame();
});
byId("find").addEventListener("change", find);
// The same text is no change, and may be wanted again after something else was chosen.
byId("find").addEventListener("keydown", (event) => event.key === "Enter" && find(event));
addEventListener("click", (event) => {
  if (openList(event)) render();
  else if (event.target instanceof Element && event.target.id === READ_AGAIN) void readChosen(true);
});
