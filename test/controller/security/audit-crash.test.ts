import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { pino } from "pino";
import { describe, expect, onTestFinished, test } from "vitest";
import { clientOf, connectTo } from "../../../client/rpc.ts";
import { AuditTrail, auditTo } from "../../../controller/server/security/audit.ts";
import { DEFAULT_LIMITS } from "../../../controller/server/security/authorizer.ts";
import { credentialKey } from "../../../controller/server/security/credentials.ts";
import { startTerm } from "../../../controller/server/term.ts";
import { backUp, readBackup } from "../../../controller/store/backup.ts";
import { encodeJson } from "../../../controller/store/records.ts";
import { AgentService } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { TokenService } from "../../../proto/gen/p4fleet/v1/token_pb.ts";
import { issue, submitting } from "../../support/lone-controller.ts";
import { deployment, nf } from "../../support/manifests.ts";
import { scratchFolder } from "../../support/scratch.ts";

const log = pino({ level: "silent" });

/** A store in memory. After each commit it notes what a kill would leave of it, and of the log at `path`. */
function storeWith(records, path) {
  const store = { id: "store", epoch: 1, lost: new AbortController().signal, records, crashes: [] };
  store.load = async () => ({ revision: 1000, records: new Map(records) });
  store.commit = async (writes) => {
    for (const [key, value] of writes) records[value ? "set" : "delete"](key, value);
    store.crashes.push({ records: new Map(records), text: textAt(path) });
  };
  return store;
}

const textAt = (path) => (existsSync(path) ? readFileSync(path, "utf8") : "");
const linesAt = (path) => textAt(path).split("\n").slice(0, -1);
const summaryAt = (path) =>
  linesAt(path)
    .map((line) => JSON.parse(line))
    .map(({ verb, name }) => `${verb} ${name}`);
const audits = (records) => [...records.keys()].filter((key) => key.startsWith("audit/"));

async function lead({ records, text }) {
  const path = join(scratchFolder(), "audit.jsonl");
  appendFileSync(path, text);
  const store = storeWith(new Map(records), path);
  const [backend, audit] = [{ read: async () => new Map() }, auditTo(path, Date.now, log)];
  const term = await startTerm(store, { backend, audit, log, limits: DEFAULT_LIMITS, now: Date.now });
  onTestFinished(() => term.end());
  return { term, store, path };
}

async function start() {
  const records = new Map([[credentialKey("secret"), encodeJson({ name: "admin", role: "admin" })]]);
  const leader = await lead({ records, text: "" });
  const server = createServer(leader.term.handle).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const admin = { address: `http://127.0.0.1:${server.address().port}`, token: "secret" };
  await submitting(connectTo(admin))([deployment("old", 1)]);
  const joining = await issue(admin, { name: "bob", role: "agent" });
  await connectTo(admin).sync({});
  return { ...leader, admin, joining };
}

const OLD = [{ kind: "deployment", name: "old" }];
const CHANGES = {
  "created new": ({ admin }) => submitting(connectTo(admin))([nf("new")]),
  "scale old": ({ admin }) => connectTo(admin).edit({ references: OLD, edit: '{"verb":"scale","to":2}' }),
  "deleted old": ({ admin }) => connectTo(admin).delete({ references: OLD }),
  "issued eve": ({ admin }) => issue(admin, { name: "eve", role: "admin" }),
  "revoked bob": ({ admin }) => clientOf(TokenService, admin).revoke({ name: "bob" }),
  "issued agent/s1": ({ joining }) => clientOf(AgentService, joining).join({ name: "s1", credential: "x".repeat(16) }),
};

test.each(Object.keys(CHANGES))("a kill after any commit leaves each change one line: %s", async (change) => {
  const leader = await start();
  leader.store.crashes = [];
  await CHANGES[change](leader);
  await leader.term.end();
  const crashes = leader.store.crashes.filter(({ records }) =>
    [...records.values()].some((value) => String(value).includes(`"verb":"${change.split(" ")[0]}"`)),
  );
  const first = crashes.findLast(({ text }) => text.split("\n").length === 3);
  expect(summaryAt(leader.path)).toEqual(["created old", "issued bob", change]);
  for (const crash of [first, { ...first, text: textAt(leader.path) }, leader.store.crashes.at(-1)]) {
    expect(linesAt((await lead(crash)).path)).toEqual(linesAt(leader.path));
  }
});

test("lines leave the store once they are in the log, and backups never have them", async () => {
  const { admin, store } = await start();
  await submitting(connectTo(admin))([nf("new")]);
  const { records } = store.crashes.findLast((crash) => audits(crash.records).length > 0);
  const backup = await readBackup(await backUp(storeWith(records, "")), "backup");
  expect(audits(backup.records)).toEqual([]);
  await expect.poll(() => audits(store.records)).toEqual([]);
});

describe("a change that is made on a switch", () => {
  async function begin() {
    const path = join(scratchFolder(), "audit.jsonl");
    const store = storeWith(new Map(), path);
    const trail = new AuditTrail(store, auditTo(path, Date.now, log), new Map());
    const entries = [{ verb: "set-register", kind: "NetworkFunction", name: "fw" }];
    const settle = await trail.begin({ caller: { name: "alice", role: "tenant" }, entries });
    onTestFinished(() => trail.stop());
    return { path, settle, records: new Map(store.records) };
  }

  test("is unknown if the controller is killed before the answer, and starts a line of its own", async () => {
    const { records } = await begin();
    const [torn, line] = linesAt((await lead({ records, text: '{"format":1,"ti' })).path);
    expect([torn, JSON.parse(line)]).toMatchObject(['{"format":1,"ti', { by: "alice", outcome: "unknown" }]);
  });

  test("keeps its one line if the controller is killed after the answer", async () => {
    const { path, records, settle } = await begin();
    settle("done");
    expect(summaryAt(path)).toEqual(["set-register fw"]);
    expect(linesAt((await lead({ records, text: textAt(path) })).path)).toEqual(linesAt(path));
  });
});
