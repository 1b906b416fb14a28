import type { WebSocket } from "ws";
import { FleetError } from "../../../base/fleet-error.ts";
import { MOVED, REPLICA_HEADER } from "../../../client/tunnel.ts";
import type { KindName } from "../../../resources/kinds.ts";
import { instanceIdOf, type NetworkFunction, servingNameOf } from "../../../resources/network-function.ts";
import type { Reference } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";
import { functionNamed } from "../../state/functions.ts";
import type { Reader } from "../../state/tracker.ts";
import type { WebSocketRoute } from "../http/handler.ts";
import type { AuditTrail } from "../security/audit.ts";
import type { Credentials } from "../security/credentials.ts";
import { Scope } from "../security/scope.ts";
import type { Relay } from "../tunnels/relay.ts";
import type { Writer } from "../writer.ts";
import { functionOf } from "./named-function.ts";

/** How long a tunnel to a place that its NF has left stays open, for the answers that are on their way. */
const LEAVING_MS = 10_000;

export interface PortForwardParts {
  readonly writer: Pick<Writer, "fleet">;
  readonly credentials: Credentials;
  readonly audit: AuditTrail;
  readonly relay: Relay;
}

/** Opens a tunnel to the P4Runtime of one of the caller's NFs, and tells the caller when that NF has moved. */
export function portForward({ writer: { fleet }, credentials, audit, relay }: PortForwardParts): WebSocketRoute {
  return async (response, query) => {
    const caller = credentials.authenticate(response.req.headers.authorization);
    const { kind, name, namespace, replica } = Object.fromEntries(query);
    // Reading and writing are allowed on the same NFs, and the agent keeps viewers from writing.
    const reference = new Scope(caller).writing({ kind: kind || "NetworkFunction", name, namespace });
    const nf = followed(fleet, reference, replica);
    const [served, uid, target] = [servingNameOf(nf), instanceIdOf(nf), nf.status.placement?.target];
    if (!target) {
      const remedy = `"p4fleet describe nf ${served}" says why`;
      throw new FleetError("unavailable", `${served} is ${nf.status.phase}, and on no switch; ${remedy}`);
    }
    const socket = await relay.open(response.setHeader(REPLICA_HEADER, served), caller, {
      target,
      uid,
      query: (ticket) => ({ case: "openTunnel", value: { ticket, readOnly: caller.role === "viewer" } }),
    });
    audit.record({
      caller,
      entries: [{ verb: "port-forward", kind: "NetworkFunction", namespace: reference.namespace, name: served }],
    });
    announceMove(fleet, socket, () => {
      try {
        const now = followed(fleet, reference, served);
        return instanceIdOf(now) !== uid || now.status.placement?.target !== target;
      } catch (error) {
        if (!(error instanceof FleetError)) throw error;
        // A Deployment with no serving replica may get this one back.
        return error.code !== "failed_precondition";
      }
    });
  };
}

/** A forwarder stays with its `replica` when a Deployment grows. */
function followed(fleet: Fleet, reference: Reference<KindName>, replica: string | undefined): NetworkFunction {
  try {
    return functionOf(fleet, reference, "P4Runtime server");
  } catch (error) {
    const isAmbiguous = error instanceof FleetError && error.code === "invalid_argument";
    const replicas = isAmbiguous ? functionNamed(fleet, reference.name, reference.namespace)?.replicas : [];
    const kept = replicas?.find(({ metadata }) => metadata.name === replica);
    if (!kept) throw error;
    return kept;
  }
}

/** Asks `hasMoved` again whenever something that it read has changed. */
function announceMove(fleet: Fleet, socket: WebSocket, hasMoved: () => boolean): void {
  let due: NodeJS.Immediate | undefined;
  let cut: NodeJS.Timeout | undefined;
  const reader: Reader = {
    topics: [],
    wake() {
      due ??= setImmediate(check);
    },
  };
  function check(): void {
    due = undefined;
    if (!fleet.tracker.track(reader, hasMoved)) return;
    fleet.tracker.forget(reader);
    socket.send(MOVED);
    cut = setTimeout(() => socket.terminate(), LEAVING_MS);
  }
  socket.once("close", () => {
    fleet.tracker.forget(reader);
    clearImmediate(due);
    clearTimeout(cut);
  });
  check();
}
