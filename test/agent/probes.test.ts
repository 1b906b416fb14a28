import { describe, expect, test } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import type { ReportRequest } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { chain, resident, WIRE } from "./assignments.ts";
import { isReady, type Rig, startRig } from "./rig.ts";

const isUp = ({ ports }: ReportRequest) => ports[0]?.up === true;
const isDown = ({ ports }: ReportRequest) => ports[0]?.up === false;

/** Joins port 5 of `a` to port 6 of `b`. */
function plug(a: Rig, b: Rig): void {
  a.device.cables.set(5, (frame) => b.device.inject(6, frame));
  b.device.cables.set(6, (frame) => a.device.inject(5, frame));
}

describe.each(availableSwitchKinds())("probes on %s", (kind) => {
  async function startPair() {
    const [a, b] = await Promise.all([startRig(kind), startRig(kind)]);
    plug(a, b);
    const [left, right] = await Promise.all([a.controller.until(isUp), b.controller.until(isUp)]);
    return { a, b, left, right };
  }

  test("two ports that hear each other are found, go down with their cable, and come back", async () => {
    const { a, b, left, right } = await startPair();
    expect(left.ports).toMatchObject([{ number: 5, heard: right.ports[0].token }]);
    expect(right.ports).toMatchObject([{ number: 6, heard: left.ports[0].token }]);
    // Even one direction is enough.
    a.device.cables.delete(5);
    await Promise.all([a.controller.until(isDown), b.controller.until(isDown)]);
    plug(a, b);
    await Promise.all([a.controller.until(isUp), b.controller.until(isUp)]);
  });

  test("a link stays up through its neighbour's relinks, and while the neighbour's agent is dead", async () => {
    const { a, b, left } = await startPair();
    for (const uid of ["one", "two", "three"]) await b.controller.assign(chain([resident(uid, 1, WIRE)]));
    await b.stopAgent();
    let echoes = 0;
    b.device.cables.set(6, (frame) => {
      echoes++;
      a.device.inject(5, frame);
    });
    await expect.poll(() => echoes).toBeGreaterThan(5);
    expect(a.controller.reports.filter(isDown)).toEqual([]);

    await a.startAgent();
    expect((await a.controller.until(isReady)).ports).toMatchObject([{ ...left.ports[0], loss: 0 }]);
  });

  test("a port that becomes an Endpoint is no link any more", async () => {
    const { a, b } = await startPair();
    await a.controller.assign({ endpointPorts: [5] });
    await a.controller.until(({ ports }) => ports.length === 0);
    await b.controller.until(isDown);
  });
});
