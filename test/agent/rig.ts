import { expect, onTestFinished } from "vitest";
import type { AgentOptions } from "../../agent/agent.ts";
import { openSession } from "../../agent/p4runtime/session.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { Health_State, type ReportRequest } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { startRelay } from "./relay.ts";
import { prepareAgent, startSwitch } from "./site.ts";

// Not quick: it runs an agent and a switch in real time.

export const isReady = ({ health }: ReportRequest) => health?.state === Health_State.READY;
export const isUnreachable = ({ health }: ReportRequest) => health?.state === Health_State.UNREACHABLE;
export const isBlockedBy =
  (reason: string) =>
  ({ health }: ReportRequest) =>
    health?.state === Health_State.BLOCKED && health.reason === reason;

/** A switch, a relay before it, and a controller, with the agent not started. All end with the test. */
export async function prepareRig(kind: SwitchKind) {
  const device = await startSwitch(kind);
  const relay = await startRelay(device.address);
  const site = await prepareAgent(relay.address);
  onTestFinished(async () => {
    await site.stop();
    relay.stop();
    await device.stop();
  });

  /** Waits for `count` frames to leave, and takes all that have. */
  async function take(count: number) {
    await expect.poll(() => device.left.length, { interval: 5 }).toBeGreaterThanOrEqual(count);
    return device.left.splice(0);
  }

  return {
    ...site,
    device,
    relay,
    take,
    /** Sends frames in at port 1, and takes what leaves once that is `count` frames. */
    pass(frames: Uint8Array[], count = frames.length) {
      for (const frame of frames) device.inject(1, frame);
      return take(count);
    },
    ruleCounter: async (uid: string) => (await site.controller.ask()).rules.find((rule) => rule.uid === uid),
    losses: async (uid: string) => (await site.controller.ask()).losses.find((each) => each.uid === uid)?.packets,
    /** Someone else's client of the switch. */
    async intrude(electionId = 1n << 64n) {
      const session = await openSession({ address: device.address, deviceId: 0n, electionId });
      onTestFinished(session.close);
      return session;
    },
  };
}

export async function startRig(kind: SwitchKind, options: Partial<AgentOptions> = {}) {
  const rig = await prepareRig(kind);
  await rig.startAgent(options);
  return rig;
}

export type Rig = Awaited<ReturnType<typeof startRig>>;
