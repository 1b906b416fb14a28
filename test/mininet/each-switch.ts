import { describe, test } from "vitest";
import { messageOf } from "../../base/fleet-error.ts";
import { availableSwitchKinds, type SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { requireMininet } from "../../bmv2/lab/requirements.ts";

const NAMES: Record<SwitchKind, string> = { bmv2: "BMv2", embedded: "the embedded switch" };

const noLab = await requireMininet().then(() => undefined, messageOf);

/** Declares a suite for a kind of switch, or says why this machine cannot run it. */
export function inMininet(kind: SwitchKind, suite: (kind: SwitchKind) => void): void {
  const title = `in Mininet, on ${NAMES[kind]}`;
  const lack = noLab ?? (availableSwitchKinds().includes(kind) ? undefined : "simple_switch_grpc is not on PATH");
  if (lack === undefined) {
    describe(title, { timeout: 180_000 }, () => suite(kind));
  } else {
    process.stderr.write(`skipped the tests ${title}: ${lack}\n`);
    test.skip(`${title} (${lack})`, () => {});
  }
}
