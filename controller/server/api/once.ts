import type { Fleet } from "../../state/fleet.ts";
import type { Reader } from "../../state/tracker.ts";

/** Calls `act` when `isSo`, which is asked again whenever something that it read has changed. The result stops that. */
export function once(fleet: Fleet, isSo: () => boolean, act: () => void): () => void {
  let due: NodeJS.Immediate | undefined;
  const reader: Reader = {
    topics: [],
    wake() {
      due ??= setImmediate(check);
    },
  };
  function check(): void {
    due = undefined;
    if (!fleet.tracker.track(reader, isSo)) return;
    fleet.tracker.forget(reader);
    act();
  }
  check();
  return () => {
    fleet.tracker.forget(reader);
    clearImmediate(due);
  };
}
