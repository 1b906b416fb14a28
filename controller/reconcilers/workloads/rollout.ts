import type { Bounds } from "../../../resources/deployment.ts";

/** What a rollout needs to know of one ReplicaSet. */
export interface Size {
  /** Its `spec.replicas`. */
  readonly wanted: number;
  /** The NFs that it has, with those that are being retired. */
  readonly present: number;
  readonly ready: number;
  readonly available: number;
}

/** The `spec.replicas` that each ReplicaSet is to have. */
export interface Step {
  readonly current: number;
  readonly old: readonly number[];
}

const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0);

/** The new version starts only when nothing is left of the old ones. */
export function recreateStep(wanted: number, current: Size, old: readonly Size[]): Step {
  const isClear = old.every(({ present }) => present === 0);
  return { current: isClear ? wanted : Math.min(wanted, current.wanted), old: old.map(() => 0) };
}

/**
 * Shrinks the old sets, which come newest first, to what availability needs, and grows the current one into
 * the surge. A replica that is being retired still holds its slot, so it counts against the surge.
 */
export function rollingStep(wanted: number, bounds: Bounds, current: Size, old: readonly Size[]): Step {
  const most = wanted + bounds.maxSurge;
  const serving = Math.min(current.available, current.wanted);
  const needed = wanted - bounds.maxUnavailable - serving;
  // Available replicas are kept first, whichever set they are in. One that does not run displaces none that does.
  let counts = fill(old, [], "available", needed);
  counts = fill(old, counts, "ready", needed);
  counts = fill(old, counts, "wanted", Math.min(needed, most - Math.min(current.ready, current.wanted)));

  const oldPresent = sum(old.map(({ present }, at) => Math.max(present, counts[at] ?? 0)));
  const grown = Math.max(current.wanted, most - oldPresent - Math.max(0, current.present - current.wanted));
  return { current: Math.min(wanted, grown, Math.max(serving, most - sum(counts))), old: counts };
}

/** Raises each set's count towards one of its sizes, until the counts come to `total`. */
function fill(sets: readonly Size[], counts: readonly number[], upTo: keyof Size, total: number): number[] {
  let missing = total - sum(counts);
  return sets.map((size, at) => {
    const count = counts[at] ?? 0;
    const added = Math.max(0, Math.min(missing, Math.min(size[upTo], size.wanted) - count));
    missing -= added;
    return count + added;
  });
}

/** Gives replicas that are added in mid-rollout to the old set that serves best, since the new may be broken. */
export function withAdded(added: number, old: readonly Size[]): Size[] {
  const most = Math.max(...old.map(({ wanted, available }) => Math.min(wanted, available)));
  const best = old.find(({ wanted, available }) => most > 0 && Math.min(wanted, available) === most);
  return old.map((size) => (size === best ? { ...size, wanted: size.wanted + added } : size));
}
