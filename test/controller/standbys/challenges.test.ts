import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { Challenges } from "../../../controller/server/agents/challenges.ts";
import { AnswerRequestSchema, PortStateSchema } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { fw, running } from "./rig.ts";

/** The replica is on s1, whose Links are `l0` to port 10 of `a`, and `l1` to port 10 of `b`. */
async function watching(workload = fw()) {
  const rig = await running(workload);
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const givenUp = [];
  const challenges = new Challenges(rig.fleet, rig.dispatch);
  const setPhase = (link, phase) => rig.fleet.put(withStatus(rig.get("Link", link), { phase }));
  for (const link of ["l0", "l1"]) setPhase(link, "Up");
  const ports = (up) => [create(PortStateSchema, { number: 10, up })];
  return {
    givenUp,
    answer: () => rig.dispatch.sessionOf("s1").answer(create(AnswerRequestSchema)),
    cut(neighbour) {
      const suspects = challenges.suspects(neighbour, ports(true), ports(false));
      void Promise.all(suspects.map((suspect) => challenges.challenge(suspect))).then(() => {
        setPhase(neighbour === "a" ? "l0" : "l1", "Down");
        givenUp.push(...suspects.filter((suspect) => challenges.hasFailed(suspect)));
      });
      return vi.advanceTimersByTimeAsync(0);
    },
  };
}
const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

test("an agent that does not answer is given up as soon as its last Link is Down, and no sooner", async () => {
  const { cut, givenUp } = await watching();
  await cut("a");
  await pass(500);
  expect(givenUp).toEqual([]);
  await cut("b");
  expect(givenUp).toEqual(["s1"]);
});

test("an agent gets the whole challenge although all of its Links are Down", async () => {
  const { cut, answer, givenUp } = await watching();
  await cut("a");
  await cut("b");
  await pass(25);
  answer();
  await pass(500);
  expect(givenUp).toEqual([]);
});

test("a late answer undoes a failed challenge, so the next Link brings a new one", async () => {
  const { cut, answer, givenUp } = await watching();
  await cut("a");
  await pass(500);
  answer();
  await cut("b");
  expect(givenUp).toEqual([]);
  await pass(500);
  expect(givenUp).toEqual(["s1"]);
});

test("the agent of a target with no standby for its replicas is not challenged", async () => {
  const { cut, givenUp } = await watching(fw({ standby: 0 }));
  await cut("a");
  await cut("b");
  await pass(500);
  expect(givenUp).toEqual([]);
});
