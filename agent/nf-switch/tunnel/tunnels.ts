import { setMaxListeners } from "node:events";
import type { WebSocket } from "ws";
import { failedPrecondition } from "../../../base/fleet-error.ts";
import { StatusError } from "../../../bmv2/switch/p4runtime/protocol.ts";
import { Hub, type HubParts } from "./hub.ts";
import { TunnelEnd } from "./tunnel-end.ts";

/*
 * The agent's side of `port-forward`. Each forwarder has one tunnel, whose TunnelEnd takes its calls and holds a
 * ClientStream for each of its clients. All the tunnels to one resident meet in its Hub, where the Elections are held.
 */

export interface Tunnels {
  /** Serves the resident on the socket that `dial` gives. It refuses as `failed_precondition` if that is not ready. */
  open(uid: string, isViewer: boolean, dial: () => Promise<WebSocket>): Promise<void>;
  /** Lets the calls that are under way end, so that no forwarder is left in doubt about a write. */
  stop(): Promise<void>;
}

export function createTunnels(parts: HubParts): Tunnels {
  const { entities, folder, settings } = parts;
  const hubs = new Map<string, Hub>();
  const ends = new Set<TunnelEnd>();
  let isStopping = false;

  const isAssigned = (uid: string): boolean =>
    folder.state.assignment?.residents.some((each) => each.uid === uid) ?? false;

  function hubOf(uid: string, life: string): Hub {
    const earlier = hubs.get(uid);
    if (earlier?.life === life) return earlier;
    earlier?.retired.abort();
    const hub = new Hub(parts, uid, life);
    const stopWatching = entities.watch(uid, (now) => {
      if (!isAssigned(uid) || now !== life) hub.retired.abort();
    });
    setMaxListeners(0, hub.retired.signal);
    hub.retired.signal.addEventListener("abort", () => {
      stopWatching();
      hubs.delete(uid);
    });
    hubs.set(uid, hub);
    return hub;
  }

  return {
    async open(uid, isViewer, dial) {
      const life = await entities.life(uid, { isViewer }).catch((error: unknown) => {
        if (!(error instanceof StatusError)) throw error;
        throw failedPrecondition(error.message.replaceAll(settings.switch.address, settings.name));
      });
      if (isStopping) throw failedPrecondition(`the agent of ${settings.name} is stopping`);
      const hub = hubOf(uid, life.id);
      const end = new TunnelEnd(await dial(), hub, isViewer);
      ends.add(end);
      void end.closed.then(() => ends.delete(end));
    },

    async stop() {
      isStopping = true;
      for (const hub of [...hubs.values()]) hub.retired.abort();
      await Promise.all([...ends].map(({ closed }) => closed));
    },
  };
}
