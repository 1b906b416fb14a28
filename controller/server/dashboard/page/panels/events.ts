import { qualified } from "../../../../../resources/resource.ts";
import { SHOWN_KINDS, type Snapshot, shortName } from "../data/snapshot.ts";
import { atMost, badge, type Content, h, linkTo } from "../dom.ts";
import { formatAge } from "../format.ts";
import { refused } from "./overview.ts";

const MAX_EVENTS = 100;

/** Lists the Events, the latest first. */
export function eventList({ Event: events }: Snapshot, nowMs: number): Content {
  const latest = events?.toSorted((a, b) => b.metadata.resourceVersion - a.metadata.resourceVersion) ?? [];
  const items = atMost(
    "events",
    MAX_EVENTS,
    latest,
    ({ involvedObject: about, type, reason, message, count, lastTimestamp }) => {
      const age = h("span.muted", formatAge(nowMs - Date.parse(lastTimestamp)));
      age.title = lastTimestamp;
      const name = qualified(about);
      const subject = SHOWN_KINDS.some((kind) => kind === about.kind)
        ? linkTo(about.kind, name)
        : h("span", shortName(name));
      subject.title = `${about.kind} ${name}`;
      const what = [
        badge(type === "Warning" ? "busy" : "idle", reason),
        ` ${message}`,
        count > 1 && ` (${count} times)`,
      ];
      return h("li.event", age, subject, h("span", what));
    },
  );
  const none = events ? h("p.muted", "Nothing has happened lately.") : refused("events");
  return [h("h2", "Events"), items.length > 0 ? h("ul", items) : none];
}
