import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { FleetError } from "../../../base/fleet-error.ts";
import { clientOf, connectTo } from "../../../client/rpc.ts";
import { auditTo } from "../../../controller/server/security/audit.ts";
import { DEFAULT_LIMITS } from "../../../controller/server/security/authorizer.ts";
import { credentialKey } from "../../../controller/server/security/credentials.ts";
import { startTerm } from "../../../controller/server/term.ts";
import { encodeJson } from "../../../controller/store/records.ts";
import { TokenService } from "../../../proto/gen/p4fleet/v1/token_pb.ts";
import { issue, submitting } from "../../support/lone-controller.ts";
import { nf } from "../../support/manifests.ts";
import { scratchFolder } from "../../support/scratch.ts";

/** A leader that holds NF `old` and token `bob`, and whose later commits fail, with or without the loss of the store. */
async function startFailing({ isLost }) {
  const [path, log, losing] = [join(scratchFolder(), "audit.jsonl"), pino({ level: "silent" }), new AbortController()];
  const records = new Map([[credentialKey("secret"), encodeJson({ name: "admin", role: "admin" })]]);
  const store = { id: "store", epoch: 1, lost: losing.signal, load: async () => ({ revision: 1, records }) };
  store.commit = async () => {};
  const [backend, audit] = [{ read: async () => new Map() }, auditTo(path, Date.now, log)];
  const term = await startTerm(store, { backend, audit, log, limits: DEFAULT_LIMITS, now: Date.now });
  const server = createServer(term.handle).listen(0, "127.0.0.1");
  onTestFinished(() => term.end().then(() => server.close().closeAllConnections()));
  await once(server, "listening");

  const admin = { address: `http://127.0.0.1:${server.address().port}`, token: "secret" };
  await submitting(connectTo(admin))([nf("old")]);
  await issue(admin, { name: "bob", role: "viewer" });
  await connectTo(admin).sync({});
  store.commit = async () => {
    if (isLost) losing.abort();
    throw new FleetError("unavailable", "no answer");
  };
  const lines = () => readFileSync(path, "utf8").trim().split("\n").slice(2);
  return { admin, lines: () => lines().map((line) => JSON.parse(line)) };
}

const CHANGES = {
  "created new": (admin) => submitting(connectTo(admin))([nf("new")]),
  "deleted old": (admin) => connectTo(admin).delete({ references: [{ kind: "nf", name: "old" }] }),
  "issued eve": (admin) => issue(admin, { name: "eve", role: "admin" }),
  "revoked bob": (admin) => clientOf(TokenService, admin).revoke({ name: "bob" }),
};

test.each(Object.keys(CHANGES))(
  "a change whose commit may have gone through is audited as unknown: %s",
  async (change) => {
    const { admin, lines } = await startFailing({ isLost: true });
    await expect(CHANGES[change](admin)).rejects.toMatchObject({ code: "unavailable" });
    await expect(submitting(connectTo(admin))([nf("bad", { p4File: "builtin:nothing" })])).rejects.toThrow(
      /no builtin/,
    );
    const [verb, name] = change.split(" ");
    expect(lines()).toMatchObject([{ by: "admin", verb, name, outcome: "unknown" }]);
  },
);

test("a change that the store is known to have refused is not audited", async () => {
  const { admin, lines } = await startFailing({ isLost: false });
  for (const change of Object.values(CHANGES))
    await expect(change(admin)).rejects.toMatchObject({ code: "unavailable" });
  expect(lines()).toEqual([]);
});
