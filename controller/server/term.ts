import type { RequestListener } from "node:http";
import type { Logger } from "pino";
import { AGENT_END_PATH, CAPTURE_PATH, P4RUNTIME_PATH } from "../../client/tunnel.ts";
import { AgentService } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { BackupService } from "../../proto/gen/p4fleet/v1/backup_pb.ts";
import { FleetService } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { TokenService } from "../../proto/gen/p4fleet/v1/token_pb.ts";
import { type Change, Fleet } from "../state/fleet.ts";
import { Programs } from "../state/programs.ts";
import { CREDENTIALS, PROGRAMS, under } from "../store/records.ts";
import type { Store, StoreBackend } from "../store/store.ts";
import { WatchCache } from "../store/watch-cache.ts";
import { Dispatch } from "./agents/dispatch.ts";
import { encodeFollow } from "./agents/encode-follow.ts";
import { monitorRates } from "./agents/rate-monitor.ts";
import { agentService } from "./api/agent-service.ts";
import { backupService } from "./api/backup-service.ts";
import { capture } from "./api/capture.ts";
import { fleetService } from "./api/fleet-service.ts";
import { portForward } from "./api/port-forward.ts";
import { tokenService } from "./api/token-service.ts";
import { dashboardPages } from "./dashboard/pages.ts";
import { HeartbeatMonitor } from "./heartbeat-monitor.ts";
import { streamRoute, unaryRoute } from "./http/direct-route.ts";
import { createHandler } from "./http/handler.ts";
import { healthPages, metricsPage } from "./monitoring/pages.ts";
import { type AuditLog, AuditTrail } from "./security/audit.ts";
import { Authorizer, type Limits } from "./security/authorizer.ts";
import { Credentials } from "./security/credentials.ts";
import { RateLimiter } from "./security/rate-limiter.ts";
import { Relay } from "./tunnels/relay.ts";
import { Writer } from "./writer.ts";

export interface TermOptions {
  readonly backend: StoreBackend;
  readonly limits: Limits;
  readonly audit: AuditLog;
  readonly log: Logger;
  now(): number;
}

/** The state and services of a controller while it leads. Nothing outlives a term: the next one loads the store again. */
export interface Term {
  readonly handle: RequestListener;
  end(): Promise<void>;
}

export async function startTerm(store: Store, options: TermOptions): Promise<Term> {
  const { backend, limits, log, now } = options;
  const { revision, records } = await store.load();
  const audit = new AuditTrail(store, options.audit, records);
  const watchCache = new WatchCache(store, revision, records);
  const credentials = new Credentials(records, {
    save: (writes, audited) => audit.storeFor(audited ? [audited] : []).commit(writes),
    reread: () => backend.read(CREDENTIALS),
  });
  const fleet = new Fleet(now(), watchCache.everything(), revision, new Programs(under(records, PROGRAMS)));
  records.clear();
  const dispatch = new Dispatch(fleet, store);
  const writer = new Writer(fleet, watchCache, dispatch, { log, audit, now });
  const heartbeats = new HeartbeatMonitor(writer, dispatch);
  const stopRates = monitorRates(dispatch, now);
  watchCache.watch((changes) => logEvents(changes, log));

  const authorizer = new Authorizer(credentials, limits);
  const rateLimiter = new RateLimiter(limits.timeShare);
  const parts = { writer, watchCache, dispatch, heartbeats, credentials, audit, rateLimiter, now };
  const [forUsers, forAgents] = [fleetService(parts), agentService(parts)];
  const relay = new Relay(parts);
  return {
    handle: createHandler({
      log,
      requestBytes: limits.requestBytes,
      admit: (request, response) => authorizer.admit(request, response),
      pages: new Map([...dashboardPages(), ...healthPages(undefined), metricsPage({ fleet, dispatch })]),
      webSockets: new Map([
        [AGENT_END_PATH, (response, query) => relay.acceptAgent(response, query)],
        [P4RUNTIME_PATH, portForward({ ...parts, relay })],
        [CAPTURE_PATH, capture({ ...parts, relay })],
      ]),
      directRoutes: [
        unaryRoute(FleetService.method.apply, forUsers.apply, limits.requestBytes),
        unaryRoute(AgentService.method.report, forAgents.report, limits.requestBytes),
        streamRoute(AgentService.method.follow, forAgents.follow, limits.requestBytes, encodeFollow),
      ],
      routes: (router) =>
        router
          .service(FleetService, forUsers)
          .service(AgentService, forAgents)
          .service(TokenService, tokenService(credentials, now))
          .service(BackupService, backupService(store)),
    }),
    async end() {
      stopRates();
      heartbeats.stop();
      await writer.stop();
      await audit.stop();
    },
  };
}

function logEvents(changes: readonly Change[], log: Logger): void {
  for (const { after } of changes) {
    if (after?.kind !== "Event") continue;
    const { kind, name, namespace } = after.involvedObject;
    log[after.type === "Warning" ? "warn" : "info"](
      { about: { kind, name, namespace }, reason: after.reason },
      after.message,
    );
  }
}
