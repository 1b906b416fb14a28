import { expect, onTestFinished, test } from "vitest";
import { inspect } from "../../../cli/inspect.ts";
import { clientOf, connectTo, list } from "../../../client/rpc.ts";
import { AgentService, Health_State } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { issue, startLoneController } from "../../support/lone-controller.ts";
import { endpoint, nf, rule } from "../../support/manifests.ts";

const SWITCH = "switch-7.internal:9559";

/** An agent that says what a test tells it to, over the real protocol. */
async function scriptedAgent({ agent: access }, name) {
  const credential = name.repeat(16);
  await clientOf(AgentService, access).join({ name, credential });
  const [client, hangUp] = [clientOf(AgentService, { ...access, token: credential }), new AbortController()];
  onTestFinished(() => hangUp.abort());
  const description = { arch: "v1model", switchAddress: SWITCH, capacity: { slots: 4 } };
  const agent = {
    client,
    answer: {},
    report: ({ capacity = description.capacity, ...more } = {}) =>
      client.report({ description: { ...description, capacity }, health: { state: Health_State.READY }, ...more }),
  };
  (async () => {
    for await (const { message } of client.follow({}, { signal: hangUp.signal })) {
      if (message.case === "assignment") agent.assignment = message.value;
      if (message.case === "query") await client.answer({ id: message.value.id, ...agent.answer });
    }
  })().catch(() => {});
  await expect.poll(() => agent.assignment).toBeDefined();
  await agent.report();
  return agent;
}

/** `fw` and rule `r` of namespace `default` are on s1, and `other` of `red` is beside them. s2 has nothing. */
async function startPair() {
  const controller = await startLoneController();
  const [s1, s2] = [await scriptedAgent(controller, "s1"), await scriptedAgent(controller, "s2")];
  const other = { ...nf("other", { targetName: "s1" }), metadata: { name: "other", namespace: "red" } };
  const fw = nf("fw", { p4File: "builtin:firewall", targetName: "s1", allowStateReset: true });
  await controller.submit([fw, other, endpoint("h", "s1:1"), rule("r", "h")]);
  await expect.poll(() => [s1.assignment.residents.length, s1.assignment.rules.length]).toEqual([2, 1]);
  const { admin, client } = controller;
  const get = async (kind, name) => (await list(client, { kind, name }))[0];
  return {
    ...controller,
    s1,
    s2,
    get,
    fw: s1.assignment.residents[0],
    scrape: () => fetch(`${admin.address}/metrics`, { headers: { authorization: `Bearer ${admin.token}` } }),
    async load() {
      const { generation, residents } = s1.assignment;
      await s1.report({ generation, residents: residents.map(({ uid }) => ({ uid, loaded: true })) });
      await expect.poll(async () => (await get("nf", "fw")).status.phase).toBe("Running");
    },
  };
}

test("an agent can neither fetch, nor report on, nor count for what is on another target", async () => {
  const { s1, s2, fw, get, client, scrape } = await startPair();
  await s1.client.getBlob({ digest: fw.program });
  await expect(s2.client.getBlob({ digest: fw.program })).rejects.toMatchObject({ code: "not_found" });

  const { uid } = fw;
  await s2.report({ residents: [{ uid, error: "forged" }], notices: [{ uid, reason: "Forged", message: "forged" }] });
  const events = (await list(client, { kind: "Event" })).filter(({ involvedObject }) => involvedObject.uid === uid);
  expect(JSON.stringify([await get("nf", "fw"), events])).not.toContain("forged");

  s1.answer = s2.answer = { rules: [{ uid: s1.assignment.rules[0].uid, packets: 7n }] };
  expect(await inspect(client, { kind: "FlowRule" })).toMatchObject([{ traffic: { packets: 7 } }]);
  expect((await (await scrape()).text()).match(/^p4fleet_rule_packets_total.*/gm)).toEqual([
    'p4fleet_rule_packets_total{namespace="default",rule="r",target="s1"} 7',
  ]);
});

test.each([-1, Number.NaN, Infinity])(
  "a capacity of %d is refused, and stops nothing on other targets",
  async (cpu) => {
    const { s2, submit, get, scrape } = await startPair();
    const refusal = await s2.report({ capacity: { cpu } }).catch(({ message }) => message);
    expect((await scrape()).status).toBe(200);
    expect(refusal).toMatch(/the capacity of s2 has .* cpu/);
    await submit([nf("next")]);
    await expect.poll(async () => (await get("nf", "next")).status.placement).toBeDefined();
  },
);

test("an answer that cannot be decoded spoils only its own target's counters", async () => {
  const { s1, load, scrape } = await startPair();
  await load();
  s1.answer = { entities: Buffer.from([0xff, 0xff, 0xff]) };
  expect((await (await scrape()).text()).match(/^p4fleet_counters_read.*/gm)).toEqual([
    'p4fleet_counters_read{target="s1"} 0',
    'p4fleet_counters_read{target="s2"} 1',
  ]);
});

test("what an agent says of an NF reaches its tenant without the switch's address or a neighbour's name", async () => {
  const { s1, fw, load, admin, client } = await startPair();
  const tenant = connectTo(await issue(admin, { name: "alice", role: "tenant", namespace: "default" }));
  await load();
  s1.answer = { error: `cannot reach switch ${SWITCH} (connect ECONNREFUSED 192.0.2.7:9559)` };
  const seen = [await inspect(tenant, { kind: "nf" }), await inspect(tenant, { kind: "FlowRule" })];
  expect(JSON.stringify(await inspect(client, { kind: "nf" }))).toContain("ECONNREFUSED");

  const message = `switch ${SWITCH} refused default/fw: its slot is taken by red/other`;
  const { uid } = fw;
  await s1.report({ residents: [{ uid, error: message }], notices: [{ uid, reason: "Drift", message }] });
  seen.push(await list(tenant, { kind: "nf" }), await list(tenant, { kind: "Event" }));
  expect(JSON.stringify(seen)).not.toMatch(/9559|red\/other/);
  expect(JSON.stringify(seen)).toContain("switch s1 refused default/fw: its slot is taken by another tenant's NF");
});
