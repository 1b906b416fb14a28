import { z } from "zod";
import { withStatus } from "../../../resources/conditions.ts";
import type { Link } from "../../../resources/link.ts";
import { type P4Target, withLabels, writtenStatus } from "../../../resources/p4-target.ts";
import { parseShape } from "../../../resources/parse-shape.ts";
import { V1MODEL } from "../../state/examine.ts";
import { LOST } from "../../state/topology.ts";

/** A target as if an agent had reported what its manifest says. It is Ready, Shared and v1model unless that differs. */
export function reportedTarget(target: P4Target, written: unknown): P4Target {
  const {
    conditions = [],
    arch: writtenArch,
    mode: writtenMode,
    capacity,
    allocatable,
    usage,
  } = parseShape(writtenStatus, written ?? {});
  const labels = target.metadata.labels ?? {};
  const arch = writtenArch ?? labels.arch ?? labels["p4target.loom.io/arch"] ?? V1MODEL;
  const mode = writtenMode ?? (labels.mode?.toLowerCase() === "dedicated" ? "Dedicated" : "Shared");
  const ready = conditions.find(({ type }) => type === "Ready") ?? { type: "Ready", status: "True" };
  // A switch that is said not to work carries no paths either.
  const reason = ready.status === "False" ? LOST : ready.reason;
  const reported = withStatus(target, { arch, mode, capacity, allocatable, usage, conditions: [{ ...ready, reason }] });
  return withLabels(reported, { agentLabels: { arch, mode } });
}

const linkStatus = z.object({ phase: z.enum(["Up", "Down", "Unknown"]).default("Unknown") });

/** A Link in the phase that its manifest says, so that a plan can be made for a cut cable. */
export function reportedLink(link: Link, written: unknown): Link {
  return withStatus(link, parseShape(linkStatus, written ?? {}));
}
