import type { RequestListener } from "node:http";
import type { Logger } from "pino";
import { AgentService } from "../proto/gen/p4fleet/v1/agent_pb.ts";
import { BackupService } from "../proto/gen/p4fleet/v1/backup_pb.ts";
import { FleetService } from "../proto/gen/p4fleet/v1/fleet_pb.ts";
import { TokenService } from "../proto/gen/p4fleet/v1/token_pb.ts";
import { Dispatch } from "./agents/dispatch.ts";
import { RollCall } from "./agents/roll-call.ts";
import { agentService } from "./api/agent-service.ts";
import { backupService } from "./api/backup-service.ts";
import { fleetService } from "./api/fleet-service.ts";
import { createHandler } from "./api/handler.ts";
import { streamShortcut, unaryShortcut } from "./api/shortcut.ts";
import { tokenService } from "./api/token-service.ts";
import { dashboardPages } from "./dashboard/pages.ts";
import { healthPages, metricsPage } from "./monitoring/pages.ts";
import { type Audit, auditCommits } from "./security/audit.ts";
import { Credentials } from "./security/credentials.ts";
import { Gate, type Limits } from "./security/gate.ts";
import { Pacer } from "./security/pacer.ts";
import { type Change, Fleet } from "./state/fleet.ts";
import { Programs } from "./state/programs.ts";
import { Ledger } from "./store/ledger.ts";
import { CREDENTIALS, PROGRAMS, under } from "./store/records.ts";
import type { Home, Store } from "./store/store.ts";
import { Writer } from "./writer.ts";

export interface TermOptions {
  readonly home: Home;
  readonly limits: Limits;
  readonly audit: Audit;
  readonly log: Logger;
  now(): number;
}

/** All that a controller is while it leads. None of it outlives that: the next term starts from the store. */
export interface Term {
  readonly handle: RequestListener;
  end(): Promise<void>;
}

export async function startTerm(store: Store, { home, limits, audit, log, now }: TermOptions): Promise<Term> {
  const { revision, records } = await store.load();
  const ledger = new Ledger(store, revision, records);
  const credentials = new Credentials(records, {
    save: (writes) => store.commit(writes),
    reread: () => home.read(CREDENTIALS),
  });
  const fleet = new Fleet(now(), ledger.everything(), revision, new Programs(under(records, PROGRAMS)));
  records.clear();
  const dispatch = new Dispatch(fleet, store);
  const writer = new Writer(fleet, ledger, dispatch, { log, now });
  const rollCall = new RollCall(writer, dispatch);
  ledger.watch((changes) => logEvents(changes, log));

  const gate = new Gate(credentials, limits);
  const audited = auditCommits(audit, store.lost);
  const parts = { writer, ledger, dispatch, rollCall, credentials, audited, now, pacer: new Pacer(limits.timeShare) };
  const [forUsers, forAgents] = [fleetService(parts), agentService(parts)];
  return {
    handle: createHandler({
      log,
      requestBytes: limits.requestBytes,
      admit: (request, response) => gate.admit(request, response),
      pages: new Map([...dashboardPages(), ...healthPages(undefined), metricsPage({ fleet, dispatch })]),
      shortcuts: [
        unaryShortcut(FleetService.method.apply, forUsers.apply, limits.requestBytes),
        streamShortcut(AgentService.method.follow, forAgents.follow, limits.requestBytes),
        unaryShortcut(AgentService.method.report, forAgents.report, limits.requestBytes),
      ],
      routes: (router) =>
        router
          .service(FleetService, forUsers)
          .service(AgentService, forAgents)
          .service(TokenService, tokenService(credentials, audited, now))
          .service(BackupService, backupService(store)),
    }),
    async end() {
      rollCall.stop();
      await writer.stop();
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
