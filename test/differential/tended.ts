import type { AgentOptions } from "../../agent/agent.ts";
import { type SwitchKind, startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import type { Program } from "../../p4/program.ts";
import { applyPages, cellsOf, type Image } from "../../p4/registers/image.ts";
import type { Plan } from "../agent/fake-controller.ts";
import { prepareAgent } from "../agent/site.ts";
import { cellOf, countsOf, type Packet } from "./trial.ts";

/** A switch with a real agent, and what a stage asks of that agent. */
export async function startTended(
  kind: SwitchKind,
  options: Partial<AgentOptions>,
  onTransmit: (port: number, frame: Uint8Array) => void,
) {
  const device = await startLocalSwitch(kind, { onTransmit });
  const site = await prepareAgent(device.address);
  const { controller } = site;
  let around: AgentOptions["aroundCommit"];
  await site.startAgent({
    ...options,
    silenceMs: 60_000,
    auditMs: 3_600_000,
    aroundCommit(bare) {
      const commit = () => device.aroundCommit?.(bare) ?? bare();
      return around ? around(commit) : commit();
    },
  });

  async function assign(plan: Plan): Promise<void> {
    const failed = (await controller.assign(plan)).residents.find(({ error }) => error);
    if (failed) throw new Error(failed.error);
  }

  return {
    device,
    assign,
    /**
     * Assigns a plan that takes a push. The first half of `packets` meet the old pipeline's gates, just before the
     * COMMIT, and the rest meet the new one's, just after it.
     */
    async pushAmid(plan: Plan, packets: Packet[], send: (packet: Packet) => Promise<void> | void): Promise<void> {
      const unsent = [...packets];
      let failure: unknown;
      // The agent would take an error here for the switch's, and push again.
      const sendSome = async (count: number): Promise<void> => {
        try {
          for (const packet of unsent.splice(0, count)) await send(packet);
        } catch (error) {
          failure ??= error;
        }
      };
      around = async (commit) => {
        around = undefined;
        await sendSome(Math.ceil(packets.length / 2));
        await commit();
        await sendSome(unsent.length);
      };
      await assign(plan);
      if (failure) throw failure;
      if (around) throw new Error("the agent pushed nothing");
    },
    async counts(uid: string, { p4info }: Program): Promise<string[]> {
      if (p4info.counters.length + p4info.directCounters.length === 0) return [];
      return countsOf(unpackEntities((await controller.ask(uid)).entities), p4info);
    },
    async cells(uid: string): Promise<string[]> {
      const image: Image = new Map();
      for (let cursor = "", more = true; more; ) {
        const { state, error } = await controller.ask(uid, { case: "readState", value: { cursor, exact: true } });
        if (error) throw new Error(error);
        applyPages(image, state.registers);
        ({ cursor, more } = state);
      }
      return [...image.values()]
        .flatMap((register) => cellsOf(register).map(({ index, value }) => cellOf(register.name, index, value)))
        .sort();
    },
    /** What the fabric or a gate has dropped of a resident's packets. */
    async losses(uid: string): Promise<string[]> {
      const { packets = {} } = (await controller.ask()).losses.find((each) => each.uid === uid) ?? {};
      const losses = Object.entries(packets).filter(([loss, count]) => loss !== "digests" && count > 0);
      return losses.map(([loss, count]) => `${count} dropped as ${loss}`);
    },
    async stop() {
      await site.stop();
      await device.stop();
    },
  };
}
