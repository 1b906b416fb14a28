import { ok } from "node:assert/strict";
import { list } from "../../client/rpc.ts";
import type { Cluster } from "./cluster.ts";
import type { GreedyTenant } from "./greedy-tenant.ts";
import type { Schedule } from "./schedule.ts";
import type { Packet, Traffic } from "./traffic.ts";
import type { Writes } from "./writes.ts";

export interface Players {
  readonly cluster: Cluster;
  readonly traffic: Traffic;
  readonly writes: Writes;
  readonly greedy: GreedyTenant;
}

export interface CalmOutcome {
  readonly packets: readonly Packet[];
  readonly refused: number;
  /** Set if frames were lost while a link or a switch was taken for dead, which an overloaded machine can cause. */
  readonly disturbance?: string | undefined;
}

/**
 * With no fault, the greedy tenant takes what it can while the quiet one edits its firewalls' configs. The quiet one's
 * frames flow as fast as they come back, and none that may pass may be lost.
 */
export async function playCalmRound(
  { cluster, traffic, writes, greedy }: Players,
  { grab, target, edits }: Schedule["calm"],
): Promise<CalmOutcome> {
  const { client, journal } = cluster;
  const failures = () =>
    journal.eventually("the failures are read", async () => {
      const all = [...(await list(client, { kind: "Link" })), ...(await list(client, { kind: "P4Target" }))];
      return all.map(({ status }) => status.failures?.lastAt).join();
    });
  async function edit(): Promise<void> {
    for (const { manifest } of edits) {
      await journal.eventually("the edit is acknowledged", async () => ok(await writes.apply([manifest]), "no answer"));
      await journal.eventually("the edit is on the switches", () => client.sync({}));
    }
  }

  journal.note("suite", `GREEDY for ${grab} on ${target}`);
  const before = await failures();
  let refused = 0;
  const packets = await traffic.inVolleys(async () => {
    [refused] = await Promise.all([greedy.grab(grab, target), edit()]);
  });
  const lost = packets.filter(({ isDenied, hasArrived }) => !isDenied && !hasArrived).length;
  if (lost === 0) return { packets, refused };
  const loss = `the quiet tenant lost ${lost} frames while the greedy one took ${grab} on ${target}`;
  if ((await failures()) === before) journal.violate(loss);
  return { packets, refused, disturbance: `${loss}, and a link or a switch was taken for dead` };
}
