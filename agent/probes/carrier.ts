import { isDeepStrictEqual } from "node:util";
import { type InterfaceState, openInterfaceStates } from "../../bmv2/switch/linux/interface-state.ts";
import { type PortFault, PortFault_Cause } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { PortMtus } from "../fabric/mtus.ts";
import type { Settings } from "../options.ts";
import type { Session } from "../p4runtime/session.ts";
import type { Fields } from "../status.ts";
import { type StallWatch, watchStall } from "./stall.ts";

/** The kernel tells of a change of carrier at once. The end of a stall shows only by looking. */
const POLL_MS = 100;

/** Watches the interfaces that `-i` names. */
export interface CarrierWatch {
  /** The ports that can carry nothing, in order. */
  faults(): Fields<PortFault>[];
  /** The MTU of each interface, as last seen. */
  mtus(): PortMtus;
  /** Call it at each new session. The switch may have been restarted, and have opened its interfaces anew. */
  attach(session: Pick<Session, "isEmbedded">): void;
  stop(): Promise<void>;
}

/** `onChange` gets the faults whenever they change, and `onNewMtu` is called when an MTU has. */
export async function watchCarrier(
  { interfaces, driver, log }: Settings,
  onChange: (faults: readonly Fields<PortFault>[]) => void,
  onNewMtu: () => void = () => {},
): Promise<CarrierWatch> {
  if (interfaces.size === 0) return { faults: () => [], mtus: () => ({}), attach() {}, async stop() {} };
  const states = await openInterfaceStates();
  const ports = [...interfaces].sort(([a], [b]) => a - b);
  /** By port, the interface that the switch is taken to have open. */
  const opened = new Map<number, { index: number; stall: StallWatch | undefined }>();
  let stallsWhenDown = false;
  let faults: Fields<PortFault>[] = [];
  const mtus: Record<number, number> = {};

  function poll(): void {
    const found = ports.flatMap(([port, name]) => {
      const state = states.read(name);
      if (state && state.mtu !== mtus[port]) {
        mtus[port] = state.mtu;
        onNewMtu();
      }
      if (state && !opened.has(port))
        opened.set(port, { index: state.index, stall: stallsWhenDown ? watchStall(name, states) : undefined });
      const { index, stall } = opened.get(port) ?? {};
      const stallsSwitch = state !== undefined && state.index === index && stall?.check(state) === true;
      const cause = causeOf(state, index) ?? (stallsSwitch ? PortFault_Cause.WAS_DOWN : undefined);
      return cause ? { port, name, cause, stallsSwitch } : [];
    });
    if (isDeepStrictEqual(found, faults)) return;
    faults = found;
    onChange(faults);
    const listed = found.map(({ port, name, cause }) => `${port}@${name} (${PortFault_Cause[cause]})`);
    if (found.length > 0) log.warn(`these ports can carry nothing: ${listed.join(", ")}`);
    else log.info("every port has carrier again");
  }

  function forgetOpened(): void {
    for (const { stall } of opened.values()) stall?.close();
    opened.clear();
  }

  let isStopped = false;
  async function keepPolling(): Promise<void> {
    for (; !isStopped; await states.nextChange(POLL_MS)) poll();
    forgetOpened();
    states.close();
  }

  const polling = keepPolling();
  return {
    faults: () => faults,
    mtus: () => mtus,
    attach({ isEmbedded }) {
      forgetOpened();
      stallsWhenDown = (driver.stallsWhenPortIsDown ?? false) && !isEmbedded;
      poll();
    },
    stop() {
      isStopped = true;
      return polling;
    },
  };
}

function causeOf(state: InterfaceState | undefined, openedIndex: number | undefined): PortFault_Cause | undefined {
  if (!state) return PortFault_Cause.MISSING;
  if (state.index !== openedIndex) return PortFault_Cause.REPLACED;
  if (!state.isUp) return PortFault_Cause.DOWN;
  return state.hasCarrier ? undefined : PortFault_Cause.NO_CARRIER;
}
