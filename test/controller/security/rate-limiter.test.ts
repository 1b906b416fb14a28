import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { connectTo, list } from "../../../client/rpc.ts";
import { RateLimiter } from "../../../controller/server/security/rate-limiter.ts";
import { issue, startLoneController, submitting } from "../../support/lone-controller.ts";
import { nf } from "../../support/manifests.ts";

const callBy = (role, signal = new AbortController().signal) => ({ caller: { role }, context: { signal } });

const busyFor = (ms) => async () => {
  for (const endMs = performance.now() + ms; performance.now() < endMs; );
};

/** Its burst is 40 ms, and each ms of debt takes 100 to pay. */
const SMALL_SHARE = 0.01;

test("calls that come together take no more than their token's share, and none is refused", async () => {
  const [rateLimiter, call, startMs] = [new RateLimiter(0.05), callBy("tenant"), performance.now()];
  await Promise.all(Array.from({ length: 6 }, () => rateLimiter.run(call, busyFor(50))));
  // Of the 250 ms before the last one starts, 200 are the burst.
  expect(performance.now() - startMs).toBeGreaterThan(50 / 0.05);
});

test("a token in debt holds up nobody else, and its call is dropped when it hangs up", async () => {
  const [rateLimiter, hangUp] = [new RateLimiter(SMALL_SHARE), new AbortController()];
  const [red, admin] = [callBy("tenant", hangUp.signal), callBy("admin")];
  for (const call of [red, admin]) await rateLimiter.run(call, busyFor(200));
  const ran = [];
  const waiting = rateLimiter.run(red, async () => ran.push("red"));
  await rateLimiter.run(callBy("tenant"), async () => ran.push("blue"));
  await rateLimiter.run(admin, async () => ran.push("admin"));
  hangUp.abort();
  await expect(waiting).rejects.toMatchObject({ code: "deadline_exceeded" });
  expect(ran).toEqual(["blue", "admin"]);
});

test("tenants' dry runs go one at a time and in turns, and an admin's does not wait for them", async () => {
  const [rateLimiter, red, blue] = [new RateLimiter(1), callBy("tenant"), callBy("tenant")];
  const log = [];
  const logging = (name) => async () => {
    log.push(`${name} starts`);
    await setImmediate();
    log.push(`${name} ends`);
    if (name === "red") throw new Error("refused");
  };
  const runs = [red, red, blue].map((call) => rateLimiter.dryRun(call, logging(call === red ? "red" : "blue")));
  await rateLimiter.dryRun(callBy("admin"), async () => expect(log).not.toContain("red ends"));
  await Promise.allSettled(runs);
  expect(log).toEqual(["red", "blue", "red"].flatMap((name) => [`${name} starts`, `${name} ends`]));
});

test("a dry run whose caller hangs up while it waits is dropped at once, and the next one runs", async () => {
  const [rateLimiter, hangUp, ran] = [new RateLimiter(1), new AbortController(), []];
  let finish = () => {};
  const first = rateLimiter.dryRun(callBy("admin"), () => new Promise((resolve) => (finish = resolve)));
  const dropped = rateLimiter.dryRun(callBy("admin", hangUp.signal), async () => ran.push("dropped"));
  const last = rateLimiter.dryRun(callBy("admin"), async () => ran.push("last"));
  await setImmediate();
  hangUp.abort();
  await expect(dropped).rejects.toMatchObject({ code: "deadline_exceeded" });
  finish();
  await Promise.all([first, last]);
  expect(ran).toEqual(["last"]);
});

test("a costly dry run makes its tenant wait for every kind of call, and no other", async () => {
  const { admin, logLines } = await startLoneController({ limits: { timeShare: 1e-5 } });
  const [red, blue] = await Promise.all(
    ["red", "blue"].map(async (name) => connectTo(await issue(admin, { name, role: "tenant", namespace: name }))),
  );
  await submitting(red)([nf("a")], { dryRun: true });
  const [reference, soon] = [{ kind: "nf", name: "a" }, { timeoutMs: 300 }];
  const calls = [
    red.apply({ dryRun: true }, soon),
    red.apply({}, soon),
    ...["list", "explain", "inspect", "survey", "delete", "edit"].map((method) => red[method]({ reference }, soon)),
    red.watch({ reference }, soon)[Symbol.asyncIterator]().next(),
  ];
  for (const { reason } of await Promise.allSettled(calls)) expect(reason?.message).toMatch(/timed out|out of time/);
  expect(await list(blue, { kind: "nf" })).toEqual([]);
  expect(logLines.join()).not.toContain("a call failed");
});
