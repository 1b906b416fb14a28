// A scheduler plugin. Load it with `p4fleet controller --plugin FILE` or `p4fleet plan --plugin FILE`,
// and name its filter and weigher in a SchedulingPolicy, as examples/scheduling/plugin.yaml does.

export const filters = {
  /** Returns why a target is ruled out, or nothing if it fits. */
  mains_filter(nf, target) {
    if (target.labels.power === "battery" && nf.priority < 10) return "is on battery";
  },
};

export const weighers = {
  /** Returns a number in any unit. Higher is better. */
  watts_weigher(_nf, target) {
    return -Number(target.labels.watts ?? 500);
  },
};
