import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import { FleetError, messageOf } from "../p4/fleet-error.ts";
import { AgentService } from "../proto/gen/p4fleet/v1/agent_pb.ts";
import { FleetService } from "../proto/gen/p4fleet/v1/fleet_pb.ts";
import { Dispatch } from "./agents/dispatch.ts";
import { RollCall } from "./agents/roll-call.ts";
import { type Access, readAccess, writeAccess } from "./api/access-file.ts";
import { agentService } from "./api/agent-service.ts";
import { Credentials, roleFor } from "./api/credentials.ts";
import { fleetService } from "./api/fleet-service.ts";
import { type Server, serve } from "./api/server.ts";
import { dashboardPages } from "./dashboard/pages.ts";
import { monitoringPages } from "./monitoring/pages.ts";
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
    server = await serve({
      ...listen,
      log,
      authorize: (path, authorization) => credentials.authorize(authorization, roleFor(path)),
      pages: new Map([...dashboardPages(), ...monitoringPages({ fleet, dispatch, whyNotReady: () => notReady })]),
      routes: (router) =>
        router
          .service(FleetService, fleetService(writer, ledger, dispatch))
          .service(AgentService, agentService(credentials, rollCall, dispatch)),
    });
    const admin = await grantAccess(join(dataDir, "admin.json"), "admin", server.address, credentials);
    const agent = await grantAccess(join(dataDir, "agent.json"), "join", server.address, credentials);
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
  role: "admin" | "join",
  address: string,
  credentials: Credentials,
): Promise<Access> {
  const kept = existsSync(path) ? readAccess(path).token : undefined;
  const token =
    kept && credentials.callerOf(kept)?.role === role ? kept : await credentials.issue({ role, name: role });
  writeAccess(path, { address, token });
  return { address, token };
}
