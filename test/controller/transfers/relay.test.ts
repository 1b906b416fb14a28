import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { relayState } from "../../../controller/server/api/relay-state.ts";
import { sanitizeReport } from "../../../controller/server/security/sanitize-report.ts";
import {
  AnswerRequestSchema,
  PullStateRequestSchema,
  ReportRequestSchema,
} from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { instanceIdOf } from "../../../resources/network-function.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { STATEFUL, StatefulFleet, THROUGH_FW } from "./stateful-fleet.ts";

/** `fw` is on its way from s1, which it shares with another tenant, to s2. The agent of s1 answers with `reply`. */
async function moving(
  stage,
  reply = (query) => (query.request.case === "flushPort" ? { done: true } : { state: { cursor: "c" } }),
) {
  const rig = new StatefulFleet({ s1: 2, s2: 1 });
  const neighbour = manifest(
    "NetworkFunction",
    "secret",
    { p4File: "builtin:wire", targetName: "s1" },
    { namespace: "other" },
  );
  await rig.apply(nf("fw", { p4File: STATEFUL, targetName: "s1" }), neighbour, THROUGH_FW);
  const donor = instanceIdOf(rig.get("NetworkFunction", "fw"));
  rig.submit(nf("fw", { p4File: STATEFUL, targetName: "s2" }));
  await rig.reach(stage);

  const session = rig.dispatch.sessionOf("s1");
  const asked = [];
  session.outbox.put = (_key, { message: { value: query } }) => {
    asked.push([query.uid === donor ? "donor" : query.uid, query.request.case]);
    const answer = reply(query);
    if (answer) session.answer(create(AnswerRequestSchema, { id: query.id, ...answer }));
  };
  const ids = { uid: instanceIdOf(rig.heir()), transfer: rig.heir().status.transfer.id };
  const pull = (read, target = "s2", wrong = {}) =>
    relayState(rig.fleet, rig.dispatch, target, create(PullStateRequestSchema, { ...ids, read, ...wrong }));
  return { rig, session, asked, pull };
}

test("only the heir's target may pull, and only for its transfer", async () => {
  const { pull, asked } = await moving("Copying");
  for (const call of [pull({}, "s1"), pull({}, "a"), pull({}, "s2", { transfer: "0" }), pull({}, "s2", { uid: "x" })]) {
    await expect(call).rejects.toMatchObject({ code: "not_found" });
  }
  expect(asked).toEqual([]);
  expect(await pull({})).toMatchObject({ cursor: "c" });
  expect(asked).toEqual([["donor", "readState"]]);
});

test("an exact read is refused before the flip is confirmed", async () => {
  const { pull } = await moving("Flipping");
  await expect(pull({ exact: true })).rejects.toMatchObject({ code: "failed_precondition" });
});

test("each old path is flushed once, before the first exact read", async () => {
  const { pull, asked } = await moving("Flipped");
  await pull({ exact: true });
  await pull({ exact: true, cursor: "c" });
  expect(asked.map(([, request]) => request)).toEqual(["flushPort", "flushPort", "readState", "readState"]);
});

test("a flush that fails is done again once the donor's switch answers, and only then comes the exact read", async () => {
  let isStalled = true;
  const exact = [];
  const { pull, asked } = await moving("Flipped", ({ request }) => {
    if (request.case === "flushPort") return { done: !isStalled };
    isStalled = false;
    exact.push(request.value.exact);
    return { state: {} };
  });
  await pull({ exact: true });
  const round = ["flushPort", "flushPort", "readState"];
  expect(asked.map(([, request]) => request)).toEqual([...round, ...round]);
  expect(exact).toEqual([false, true]);
});

test("a flush that is not understood is replaced by a wait", async () => {
  const { pull, rig } = await moving("Flipped", () => ({ state: {} }));
  const startMs = performance.now();
  await pull({ exact: true });
  expect(performance.now() - startMs).toBeGreaterThan(rig.dispatch.drainMs - 10);
});

test("a pull fails as soon as the donor's agent hangs up", async () => {
  const { pull, rig } = await moving("Copying", () => undefined);
  const pulling = pull({});
  rig.silence("s1");
  await expect(pulling).rejects.toMatchObject({ code: "unavailable" });
});

test("neither a relayed nor a reported error names another tenant's NF", async () => {
  const error = "other/secret is being linked";
  const { pull, session } = await moving("Copying", () => ({ error }));
  await expect(pull({})).rejects.toThrow("s1 cannot be read: another tenant's NF is being linked");

  const [{ uid }] = session.wanted.assignment.residents;
  const description = { features: ["state", "unheard-of"] };
  const report = create(ReportRequestSchema, { description, residents: [{ uid, transfer: { error } }] });
  sanitizeReport(report, session);
  expect(report.residents[0].transfer.error).toBe("another tenant's NF is being linked");
  expect(report.description.features).toEqual(["state"]);
});

test("a switch's refusal that quotes another tenant's table is withheld, and one about the NF's own is not", async () => {
  const { session } = await moving("Copying", () => undefined);
  const [{ uid, slot }] = session.wanted.assignment.residents;
  const about = (at) => `bad key 0xc0ffee in table slot${at}.Ingress.secrets`;
  const residents = [slot, slot + 1].map((at) => ({ uid, error: about(at) }));
  const report = create(ReportRequestSchema, { residents, health: { message: about(slot) } });
  sanitizeReport(report, session);
  expect(report.residents[0].error).toBe(about(slot));
  expect(report.residents[1].error).toMatch(/^s\d refused a change over another tenant's NF; ask an admin/);
  expect(report.health.message).not.toContain("secrets");
});
