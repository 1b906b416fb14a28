import { expect, test } from "vitest";
import { clientOf } from "../../../client/rpc.ts";
import { tokenService } from "../../../controller/server/api/token-service.ts";
import { Credentials } from "../../../controller/server/security/credentials.ts";
import { AgentService } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { TokenService } from "../../../proto/gen/p4fleet/v1/token_pb.ts";
import { startFleet } from "../../support/live-fleet.ts";
import { issue, startLoneController } from "../../support/lone-controller.ts";
import { deployment, nf } from "../../support/manifests.ts";

test("a machine that is kept out stays out across a restart, and those that shared its token go on", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: {}, s2: {} } });
  const shared = fleet.controller.agent;
  const tokens = clientOf(TokenService, fleet.controller.admin);
  const names = async () => (await tokens.listTokens({})).holders.map(({ name }) => name);
  const placed = async () => (await fleet.list("nf")).map(({ status }) => status.loaded?.target);
  await fleet.apply(deployment("d", 1));
  expect(await placed()).toEqual(["s1"]);

  expect(await tokens.revoke({ name: "agent/s1" })).toMatchObject({ waysIn: ["agents"] });
  await expect.poll(names).toContain("agent/s1");

  const answer = await tokens.revoke({ name: "agent/s1", keepOut: true });
  expect(answer).toMatchObject({ revoked: ["agents", "agent/s1"], waysIn: [] });
  await expect.poll(() => fleet.logLines.join()).toContain("refused the agent");
  await fleet.delete("P4Target", "s1");
  await expect.poll(placed).toEqual(["s2"]);

  await fleet.controller.stop();
  await fleet.startController();
  await fleet.apply(nf("after", { targetName: "s2" }));
  const join = (access) => clientOf(AgentService, access).join({ name: "s9", credential: "c".repeat(32) });
  await expect(join(shared)).rejects.toMatchObject({ code: "unauthenticated" });
  expect(await names()).not.toContain("agent/s1");
  await join(fleet.controller.agent);
});

test("keeping out a machine that has a token of its own leaves the shared one alone", async () => {
  const { admin } = await startLoneController();
  const own = await issue(admin, { name: "edge", role: "agent", target: "s7" });
  await clientOf(AgentService, own).join({ name: "s7", credential: "c".repeat(32) });
  const tokens = clientOf(TokenService, admin);
  expect((await tokens.listTokens({})).holders).toContainEqual(expect.objectContaining({ joinedWith: "edge" }));
  await expect(tokens.revoke({ name: "edge", keepOut: true })).rejects.toThrow(/is for agent\/TARGET/);
  expect(await tokens.revoke({ name: "agent/s7", keepOut: true })).toMatchObject({
    revoked: ["edge", "agent/s7"],
    waysIn: ["agents"],
  });
});

test("an agent whose join was not recorded is not kept out by a guess", async () => {
  const credentials = new Credentials(new Map(), { save: async () => {}, reread: async () => new Map() });
  const token = await credentials.issue({ name: "admin", role: "admin" });
  await credentials.issue({ name: "agents", role: "join" });
  await credentials.issue({ name: "agent/s1", role: "agent", target: "s1" });
  const context = { requestHeader: new Headers({ authorization: `Bearer ${token}` }) };
  const revoking = tokenService(credentials, Date.now).revoke({ name: "agent/s1", keepOut: true }, context);
  await expect(revoking).rejects.toThrow(/revoke whichever its machine has of agents/);
  expect(credentials.all()).toHaveLength(3);
});
