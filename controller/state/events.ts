import { digestOf } from "../../p4/program.ts";
import type { Event } from "../../resources/event.ts";
import { DEFAULT_NAMESPACE, formatTime, type Resource, referenceTo } from "../../resources/resource.ts";
import type { Fleet } from "./fleet.ts";

/** Notes that something happened to a resource. The same thing happening again raises a count. */
export function recordEvent(fleet: Fleet, about: Resource, type: Event["type"], reason: string, message: string): void {
  const { uid, namespace = DEFAULT_NAMESPACE } = about.metadata;
  const name = `${about.metadata.name.slice(0, 200)}.${digestOf(`${uid} ${reason} ${message}`).slice(-12)}`;
  const earlier = fleet.tracker.track(undefined, () => fleet.get("Event", name, namespace));
  const lastTimestamp = formatTime(fleet.now);
  if (earlier) {
    fleet.put({ ...earlier, count: earlier.count + 1, lastTimestamp });
    return;
  }
  fleet.create<Event>({
    kind: "Event",
    metadata: { name, namespace },
    spec: undefined,
    status: undefined,
    involvedObject: { ...referenceTo(about), uid },
    type,
    reason,
    message,
    count: 1,
    lastTimestamp,
  });
}
