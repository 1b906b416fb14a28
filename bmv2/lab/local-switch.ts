import { failedPrecondition } from "../../base/fleet-error.ts";
import { startInProcessSwitch } from "../switch/in-process.ts";
import { isBmv2Installed, type LocalSwitchOptions, type RunningSwitch, startBmv2Switch } from "./bmv2-process.ts";

export type SwitchKind = "embedded" | "bmv2";

export type LocalSwitch = RunningSwitch & { kind: SwitchKind };

export function availableSwitchKinds(): SwitchKind[] {
  return isBmv2Installed() ? ["embedded", "bmv2"] : ["embedded"];
}

/** Resolves once the switch answers P4Runtime. It has no pipeline until one is pushed. */
export async function startLocalSwitch(kind: SwitchKind, options: LocalSwitchOptions): Promise<LocalSwitch> {
  const { deviceId = 0n, cpuPort = 510, address = "127.0.0.1:0", onTransmit } = options;
  const started =
    kind === "bmv2"
      ? startBmv2Switch({ deviceId, cpuPort, address, onTransmit })
      : startInProcessSwitch({ deviceId, cpuPort, address, transmit: onTransmit });
  return { kind, ...(await started) };
}

/** The switch that `--switch` asks for, or else BMv2 where it is installed. */
export function chooseSwitch(wanted: SwitchKind | undefined): SwitchKind {
  const hasBmv2 = availableSwitchKinds().includes("bmv2");
  if (wanted !== "bmv2" || hasBmv2) return wanted ?? (hasBmv2 ? "bmv2" : "embedded");
  throw failedPrecondition("simple_switch_grpc is not on PATH; install BMv2, or use --switch embedded");
}
