import type { WebSocket } from "ws";
import { failedPrecondition } from "../../../base/fleet-error.ts";
import { FABRIC_SLOT, MAX_HALVINGS } from "../../../p4/fabric/constants.ts";
import { CAPTURE_FEATURE } from "../../../p4/registers/limits.ts";
import { packTests, parseMatch, testsOf } from "../../../resources/flow-match.ts";
import type { AttachmentPoint } from "../../../resources/flow-rule.ts";
import { parseWhole } from "../../../resources/quantity.ts";
import { DEFAULT_NAMESPACE } from "../../../resources/resource.ts";
import { resolvePort } from "../../reconcilers/steering/port-bindings.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { WebSocketRoute } from "../http/handler.ts";
import type { AuditTrail } from "../security/audit.ts";
import type { Credentials } from "../security/credentials.ts";
import { Scope } from "../security/scope.ts";
import { FanIn } from "../tunnels/fan-in.ts";
import type { Relay } from "../tunnels/relay.ts";
import type { Writer } from "../writer.ts";
import { once } from "./once.ts";

export interface CaptureParts {
  readonly writer: Pick<Writer, "fleet">;
  readonly credentials: Credentials;
  readonly audit: AuditTrail;
  readonly relay: Relay;
}

/** Relays the frames at one of the caller's ports, from every place that the port stands for, now or later. */
export function capture({ writer: { fleet }, credentials, audit, relay }: CaptureParts): WebSocketRoute {
  return async (response, query) => {
    const caller = credentials.authenticate(response.req.headers.authorization);
    const scope = new Scope(caller);
    const port = query.get("port") ?? "";
    const written = { kind: "NetworkFunction", namespace: query.get("namespace") ?? "" };
    const { namespace = DEFAULT_NAMESPACE } = scope.writing(written);
    const asked = {
      match: packTests(testsOf(parseMatch(query.getAll("match")))),
      halvings: parseWhole(query.get("halvings") ?? 0, MAX_HALVINGS),
      tenant: scope.tenant,
    };

    const places = (): Places => placesOf(fleet, namespace, port);
    const agents = new FanIn<AttachmentPoint>(relay, caller, ({ target, uid, slot, port, name }) => ({
      target,
      uid,
      feature: CAPTURE_FEATURE,
      query: (ticket) => ({
        case: "openCapture",
        value: { ...asked, ticket, port, name, isPhysical: slot === FABRIC_SLOT },
      }),
    }));
    const first = places();
    if (first.points.size === 0) throw failedPrecondition(first.problem ?? `${port} is on no switch`);
    const user = await agents.open(response, first.points);
    const kind = port.includes(":") ? "NetworkFunction" : "Endpoint";
    audit.record({ caller, entries: [{ verb: "capture", kind, namespace, name: port }] });
    follow(fleet, user, agents, places, first);
  };
}

interface Places {
  /** By a key that changes when the point does. */
  readonly points: ReadonlyMap<string, AttachmentPoint>;
  /** Why some of the port's frames cannot be seen. */
  readonly problem: string | undefined;
}

function placesOf(fleet: Fleet, namespace: string, port: string): Places {
  const { bindings, problem } = resolvePort(fleet, namespace, port);
  const points = bindings.flatMap(({ point }) => point ?? []);
  const bare = bindings.find(({ point }) => !point)?.bare;
  const unseen =
    bare &&
    `${port} is at ${bare.port}, on a Dedicated target, and no Shared target is linked to that port; run tcpdump on its interface`;
  return {
    points: new Map(points.map((point) => [`${point.target} ${point.uid} ${point.slot} ${point.port}`, point])),
    problem: unseen ?? (points.length === 0 ? problem : undefined),
  };
}

/** Keeps a capture with its port, as replicas come, go and move. */
function follow(
  fleet: Fleet,
  user: WebSocket,
  agents: FanIn<AttachmentPoint>,
  places: () => Places,
  first: Places,
): void {
  const summaryOf = ({ points, problem }: Places): string => [...points.keys(), problem].join();
  let stop = (): void => {};
  function keep(known: Places, lastProblem?: string): void {
    if (known.problem !== lastProblem) user.send(known.problem ?? "all of the port's frames are seen again");
    agents.lead(known.points);
    stop = once(
      fleet,
      () => summaryOf(places()) !== summaryOf(known),
      () => queueMicrotask(() => user.readyState === user.OPEN && keep(places(), known.problem)),
    );
  }
  user.once("close", () => stop());
  keep(first);
}
