import type { AgentOptions } from "../../agent/agent.ts";
import { type SwitchKind, startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import type { Program } from "../../p4/program.ts";
import { applyPages, cellsOf, type Image } from "../../p4/registers/image.ts";
import type { Plan } from "../agent/fake-controller.ts";
import { prepareAgent } from "../agent/site.ts";
import type { Script } from "./rehearsal.ts";
import { cellOf, countsOf, outputOf, type Packet } from "./trial.ts";

const SWITCH_CPU_PORT = 510;

/** The port of a script's that is to lead to its controller: the switch's own number if it uses that, and never its only one. */
export function cpuPortFor({ outputs }: Script): number | undefined {
  const ports = [...new Set(outputs.flat().map((output) => Number.parseInt(output, 10)))];
  if (ports.includes(SWITCH_CPU_PORT)) return SWITCH_CPU_PORT;
  return ports.length > 1 ? Math.max(...ports.filter((port) => port < SWITCH_CPU_PORT)) : undefined;
}

/** With no controller headers, a packet-in's payload is the whole frame. */
export const withRawPacketIo = ({ p4info, deviceConfig }: Program): Program => ({
  p4info: { ...p4info, controllerPacketMetadata: [] },
  deviceConfig,
});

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
    /** Hands on a resident's packet-ins, as frames that have left by `cpuPort`. */
    listen(uid: string, cpuPort: number | undefined, put: (output: string) => void): void {
      site.streams().listen(uid, ({ update }) => {
        if (update.case === "packet") put(outputOf(cpuPort, update.value.payload));
        return true;
      });
    },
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
      const losses = Object.entries(packets).filter(([, count]) => count > 0);
      return losses.map(([loss, count]) => `${count} dropped as ${loss}`);
    },
    async stop() {
      await site.stop();
      await device.stop();
    },
  };
}
