import { expect, onTestFinished, test } from "vitest";
import { clientOf, list } from "../../client/rpc.ts";
import { ruleOn } from "../../controller/server/agents/succession.ts";
import { AgentService, Health_State } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { startLoneController } from "../support/lone-controller.ts";

const [ready, starting, unreachable] = ["READY", "STARTING", "UNREACHABLE"].map((name) => ({
  state: Health_State[name],
}));
const outbid = { state: Health_State.BLOCKED, reason: "RivalPrimary" };
const diskFull = { state: Health_State.BLOCKED, reason: "DataFolder" };
const first = { process: "1", folder: "own", lockScope: "boot", label: "first" };
const restarted = { ...first, process: "2" };
const rebooted = { ...restarted, lockScope: "next boot" };
const copy = { ...restarted, folder: "copy" };

test.each([
  ["an agent that reconnects takes over at once", first, unreachable, ready, "admit"],
  ["so does one that has restarted", restarted, starting, ready, "admit"],
  ["after a reboot it may be a clone of the disk, so the other is asked", rebooted, starting, ready, "challenge"],
  ["a copy with no switch is refused", copy, unreachable, ready, "duplicate"],
  ["a copy with a switch may be a moved folder, so the other is asked", copy, ready, ready, "challenge"],
  ["a full disk does not cost an agent its target", copy, ready, diskFull, "challenge"],
  ["a copy that has the switch replaces an agent that lacks it", copy, ready, outbid, "admit"],
  ["one that lacks it too does not", copy, unreachable, unreachable, "unproven"],
  ["with nobody there, a copy must still reach the switch first", copy, starting, undefined, "unproven"],
  ["the agent's own folder need not", rebooted, unreachable, undefined, "admit"],
  ["an agent of the first release waits for the other's silence", undefined, undefined, ready, "challenge"],
])("%s", (_, agent, health, incumbent, ruling) => {
  const situation = { incumbent: incumbent && { agent: first, health: incumbent }, knownFolder: "own" };
  expect(ruleOn({ agent, health }, { ...situation, isAwaited: false })).toBe(ruling);
});

test("an agent that is slow to answer does not lose its target to a copy that has run beside it", () => {
  const situation = { incumbent: { agent: first, health: ready }, knownFolder: "own", wasRefused: true };
  expect(ruleOn({ agent: copy, health: ready }, situation)).toBe("duplicate");
});

test("an agent whose connection is left open by a dead host is replaced, and its late report ignored", async () => {
  const { agent: access, client: admin } = await startLoneController();
  const credential = "s1".repeat(16);
  await clientOf(AgentService, access).join({ name: "s1", credential });
  const [client, hangUp] = [clientOf(AgentService, { ...access, token: credential }), new AbortController()];
  onTestFinished(() => hangUp.abort());
  const follow = async (agent) => {
    const { value } = await client.follow({ agent, health: ready }, hangUp)[Symbol.asyncIterator]().next();
    expect(value.nowMs).toBeGreaterThan(0n);
  };
  const report = ({ process }, health) => client.report({ process, health, description: { arch: "v1model" } });

  await follow(first);
  await report(first, ready);
  await follow(rebooted);
  await report(rebooted, ready);
  await report(first, unreachable);
  const [{ status }] = await list(admin, { kind: "P4Target" });
  expect(status.conditions).toMatchObject([{ type: "Ready", status: "True" }]);
});
