import { startInProcessSwitch } from "../switch/in-process.ts";
import { isBmv2Installed, startBmv2Switch } from "./bmv2-process.ts";

export type SwitchKind = "embedded" | "bmv2";

export interface LocalSwitchOptions {
  /** Defaults to 0, as in BMv2. */
  deviceId?: bigint;
  /** Defaults to 510. */
  cpuPort?: number;
  /** Where to serve P4Runtime, as `HOST:PORT`. Defaults to a free loopback port. */
  address?: string;
  /** Gets every frame that leaves a port, and may keep it. It may call `inject`, on any switch. */
  onTransmit(port: number, frame: Uint8Array): void;
}

/** A switch whose ports are function calls, so it needs neither root nor interfaces. */
export interface LocalSwitch {
  kind: SwitchKind;
  /** `HOST:PORT` of its P4Runtime server. */
  address: string;
  /** Hands the switch a frame as if it had arrived on `port`. The frame must not be changed afterwards. */
  inject(port: number, frame: Uint8Array): void;
  /**
   * For an agent. BMv2 with its ports on gRPC deadlocks if a frame arrives while a COMMIT waits for another
   * to leave, so this makes frames wait outside, as they would in an interface's buffer.
   */
  aroundCommit?: (commit: () => Promise<void>) => Promise<void>;
  alive(): boolean;
  stop(): Promise<void>;
}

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
