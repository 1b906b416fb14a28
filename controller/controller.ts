import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import { FleetError, messageOf } from "../p4/fleet-error.ts";
import { isLoopback } from "../p4/loopback.ts";
import { AgentService } from "../proto/gen/p4fleet/v1/agent_pb.ts";
import { FleetService } from "../proto/gen/p4fleet/v1/fleet_pb.ts";
import { TokenService } from "../proto/gen/p4fleet/v1/token_pb.ts";
import { Dispatch } from "./agents/dispatch.ts";
import { RollCall } from "./agents/roll-call.ts";
import { type Access, readAccess, writeAccess } from "./api/access-file.ts";
import { agentService } from "./api/agent-service.ts";
import { fleetService } from "./api/fleet-service.ts";
import { type Server, serve } from "./api/server.ts";
import { tokenService } from "./api/token-service.ts";
import { dashboardPages } from "./dashboard/pages.ts";
import { monitoringPages } from "./monitoring/pages.ts";
import { formatTime } from "./resources/resource.ts";
import { auditTo } from "./security/audit.ts";
import { type Identity, ownIdentity } from "./security/certificate.ts";
import { type Caller, Credentials } from "./security/credentials.ts";
import { DEFAULT_LIMITS, Gate, type Limits } from "./security/gate.ts";
import { Fleet } from "./state/fleet.ts";
import { Programs } from "./state/programs.ts";
import { Ledger } from "./store/ledger.ts";
import { openLmdbStore } from "./store/lmdb.ts";
import { PROGRAMS, under } from "./store/records.ts";
import { Writer } from "./writer.ts";

export interface ControllerOptions {
  /** Port 0 takes a free one. */
  readonly listen: { readonly host: string; readonly port: number };
  readonly dataDir: string;
  readonly log: Logger;
  /** True makes a certificate. Beyond loopback there is always TLS. */
  readonly tls?: Identity | true | undefined;
  /** The HOST or HOST:PORT to write into admin.json and agent.json, if clients cannot dial the one listened on. */
  readonly advertise?: string | undefined;
  readonly limits?: Partial<Limits> | undefined;
  /** The time in ms since 1970. */
  now?(): number;
}

export interface Controller {
  /** The contents of the admin.json and agent.json in its data folder. */
  readonly admin: Access;
  readonly agent: Access;
  stop(): Promise<void>;
}

export async function startController({
  listen,
  dataDir,
  log,
  now = Date.now,
  ...options
}: ControllerOptions): Promise<Controller> {
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new FleetError("failed_precondition", `cannot make ${dataDir} (${messageOf(error)}); give another --data`);
  }
  const store = await openLmdbStore(join(dataDir, "store"));
  const { revision, records } = await store.load();
  const ledger = new Ledger(store, revision, records);
  const credentials = new Credentials(records, (writes) => store.commit(writes));
  const fleet = new Fleet(now(), ledger.everything(), revision, new Programs(under(records, PROGRAMS)));
  const dispatch = new Dispatch(fleet, store);
  const writer = new Writer(fleet, ledger, dispatch, { log, now });
  const rollCall = new RollCall(writer, dispatch);
  ledger.watch((changes) => {
    for (const { after } of changes) {
      if (after?.kind !== "Event") continue;
      const { uid: _, ...about } = after.involvedObject;
      log[after.type === "Warning" ? "warn" : "info"]({ about, reason: after.reason }, after.message);
    }
  });

  let server: Server | undefined;
  let notReady: string | undefined = "the controller is starting";
  const stop = async (): Promise<void> => {
    notReady = "the controller is stopping";
    rollCall.stop();
    await writer.stop();
    await server?.close();
    await store.close();
  };
  try {
    const tls = options.tls ?? (isLoopback(listen.host) ? undefined : true);
    const identity = tls === true ? await ownIdentity(records, store) : tls;
    const limits = { ...DEFAULT_LIMITS, ...options.limits };
    const gate = new Gate(credentials, limits);
    const audit = auditTo(join(dataDir, "audit.jsonl"), now, log);
    const parts = { writer, ledger, dispatch, rollCall, credentials, audit, now };
    server = await serve({
      ...listen,
      log,
      tls: identity,
      requestBytes: limits.requestBytes,
      admit: (request, response) => gate.admit(request, response),
      pages: new Map([...dashboardPages(), ...monitoringPages({ fleet, dispatch, whyNotReady: () => notReady })]),
      routes: (router) =>
        router
          .service(FleetService, fleetService(parts))
          .service(AgentService, agentService(parts))
          .service(TokenService, tokenService(credentials, audit, now)),
    });
    const url = new URL(server.address);
    url.host = options.advertise ?? url.host;
    const way = { address: url.origin, ...identity?.trust };
    const issuedAt = formatTime(now());
    const admin = await grantAccess(
      join(dataDir, "admin.json"),
      { name: "admin", role: "admin", issuedAt },
      way,
      credentials,
    );
    const agent = await grantAccess(
      join(dataDir, "agent.json"),
      { name: "agents", role: "join", issuedAt },
      way,
      credentials,
    );
    notReady = undefined;
    log.info({ address: server.address, dataDir }, "the controller is listening");
    return { admin, agent, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Keeps the token in a file if it is good, so removing the file and restarting is how a token is replaced. */
async function grantAccess(
  path: string,
  caller: Caller,
  way: Omit<Access, "token">,
  credentials: Credentials,
): Promise<Access> {
  const kept = existsSync(path) ? readAccess(path).token : undefined;
  const token = kept && credentials.holderOf(kept)?.role === caller.role ? kept : await credentials.issue(caller);
  writeAccess(path, { ...way, token });
  return { ...way, token };
}
