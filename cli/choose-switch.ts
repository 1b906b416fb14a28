import { FleetError } from "../base/fleet-error.ts";
import { availableSwitchKinds, type SwitchKind } from "../bmv2/lab/local-switch.ts";

/** The switch that `--switch` asks for, or else BMv2 where it is installed. */
export function chooseSwitch(wanted: SwitchKind | undefined): SwitchKind {
  const hasBmv2 = availableSwitchKinds().includes("bmv2");
  if (wanted !== "bmv2" || hasBmv2) return wanted ?? (hasBmv2 ? "bmv2" : "embedded");
  throw new FleetError(
    "failed_precondition",
    "simple_switch_grpc is not on PATH; install BMv2, or use --switch embedded",
  );
}
