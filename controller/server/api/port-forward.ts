import type { WebSocket } from "ws";
import { FleetError, invalid } from "../../../base/fleet-error.ts";
import { MOVED, REPLICA_HEADER } from "../../../client/tunnel.ts";
import type { KindName } from "../../../resources/kinds.ts";
import { instanceIdOf, type NetworkFunction, servingNameOf } from "../../../resources/network-function.ts";
import type { Reference } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";
import { functionNamed } from "../../state/functions.ts";
import { REPLACES } from "../../state/moves.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import type { WebSocketRoute } from "../http/handler.ts";
import type { AuditTrail } from "../security/audit.ts";
import type { Credentials } from "../security/credentials.ts";
import { Scope } from "../security/scope.ts";
import type { Relay } from "../tunnels/relay.ts";
import type { Writer } from "../writer.ts";
import { functionOf } from "./named-function.ts";
import { once } from "./once.ts";

/** How long a tunnel to a place that its NF has left stays open, for the answers that are on their way. */
const LEAVING_MS = 10_000;
/** How long an agent has to report its NF's first client. */
const REPORT_MS = 8000;

export interface PortForwardParts {
  readonly writer: Pick<Writer, "fleet">;
  readonly dispatch: Pick<Dispatch, "sessionOf">;
  readonly credentials: Credentials;
  readonly audit: AuditTrail;
  readonly relay: Relay;
}

/** Opens a tunnel to the P4Runtime of one of the caller's NFs, and tells the caller when that NF has moved. */
export function portForward({
  writer: { fleet },
  dispatch,
  credentials,
  audit,
  relay,
}: PortForwardParts): WebSocketRoute {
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
    if (nf.status.standby) throw invalid(`${served} is a standby, which takes no clients; forward to its Deployment`);
    const readOnly = caller.role === "viewer";
    /** The NF, unless it has left the place that the tunnel leads to. */
    function inPlace(): NetworkFunction | undefined {
      const now = followed(fleet, reference, served);
      return instanceIdOf(now) === uid && now.status.placement?.target === target ? now : undefined;
    }
    const socket = await relay.open(response.setHeader(REPLICA_HEADER, served), caller, {
      target,
      uid,
      query: (ticket) => ({ case: "openTunnel", value: { ticket, readOnly } }),
      // An NF moves with what its clients wrote only if it has `status.written`, so no write may come before that.
      async confirm() {
        if (readOnly) return;
        await waitFor(fleet, () =>
          orIfRefused(
            () => inPlace()?.status.written === true || !inPlace(),
            () => true,
          ),
        );
        if (inPlace()?.status.written) return;
        const remedy = `try again, or see "p4fleet describe nf ${served}"`;
        throw new FleetError("unavailable", `${served} is not yet ready for a client that writes; ${remedy}`);
      },
    });
    audit.record({
      caller,
      entries: [{ verb: "port-forward", kind: "NetworkFunction", namespace: reference.namespace, name: served }],
    });
    // A Deployment with no serving replica may get this one back.
    const hasMoved = (): boolean =>
      orIfRefused(
        () => !inPlace(),
        ({ code }) => code !== "failed_precondition",
      );
    announceMove(fleet, socket, hasMoved, () => dispatch.sessionOf(target) !== undefined);
  };
}

/** A forwarder stays with its `replica` when a Deployment grows, and goes on to the one that takes its place. */
function followed(fleet: Fleet, reference: Reference<KindName>, replica: string | undefined): NetworkFunction {
  try {
    return functionOf(fleet, reference, "P4Runtime server");
  } catch (error) {
    const isAmbiguous = error instanceof FleetError && error.code === "invalid_argument";
    const replicas = isAmbiguous ? functionNamed(fleet, reference.name, reference.namespace)?.replicas : [];
    const kept =
      replicas?.find(({ metadata }) => metadata.name === replica) ??
      replicas?.find(({ metadata }) => replica && metadata.annotations?.[REPLACES] === replica);
    if (!kept) throw error;
    return kept;
  }
}

function orIfRefused(ask: () => boolean, otherwise: (refusal: FleetError) => boolean): boolean {
  try {
    return ask();
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
    return otherwise(error);
  }
}

/** No answers are waited for from an agent that has been given up, as that of a dead host is. */
function announceMove(fleet: Fleet, socket: WebSocket, hasMoved: () => boolean, isAgentThere: () => boolean): void {
  let cut: NodeJS.Timeout | undefined;
  const stop = once(fleet, hasMoved, () => {
    socket.send(MOVED);
    cut = setTimeout(() => socket.terminate(), isAgentThere() ? LEAVING_MS : 0);
  });
  socket.once("close", () => {
    stop();
    clearTimeout(cut);
  });
}

/** Resolves when `isSo`, or after REPORT_MS. */
async function waitFor(fleet: Fleet, isSo: () => boolean): Promise<void> {
  let [stop, timer]: [() => void, NodeJS.Timeout | undefined] = [() => {}, undefined];
  await new Promise<void>((resolve) => {
    timer = setTimeout(resolve, REPORT_MS).unref();
    stop = once(fleet, isSo, resolve);
  });
  stop();
  clearTimeout(timer);
}
