import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import type { Program } from "../../p4/program.ts";
import { deliver, FIREWALL, handOver, resident, rule, send, udp, WIRE } from "../agent/assignments.ts";
import { PROBE_MAGIC, underShim, unwrap } from "../bmv2/link/shim.ts";
import { createInbox } from "../bmv2/switch/rig.ts";
import type { Script } from "./rehearsal.ts";
import type { Stage } from "./stage.ts";
import { cpuPortFor, startTended, withRawPacketIo } from "./tended.ts";
import { outputOf, type Packet } from "./trial.ts";

const [FIREWALL_SLOT, TWIN_SLOT, SLOT, WIRE_SLOT] = [1, 2, 3, 11];
const [LINK, MARKER_IN, MARKER_OUT, FIRST_ENDPOINT] = [1, 2, 3, 10];
const MAX_ENDPOINTS = 200;
const PATH = 1;
const MARKER = udp(9);
const ETHERNET_BYTES = 14;
const MARKER_PATIENCE_MS = 30_000;

/**
 * Links each program beside a firewall, a wire and an idle twin of itself, through a real agent.
 * Packets come by turns from an Endpoint and over a link. Odd ports lead over the link, and even ones
 * to Endpoints. After each packet a marker must cross the wire, which shows that the neighbours work.
 * Its push is a relink, in which another resident takes the twin's place.
 */
export async function startLinked(kind: SwitchKind): Promise<Stage> {
  const left = createInbox<string>();
  const markers = createInbox<boolean>();
  /** The program's port for each Endpoint, from FIRST_ENDPOINT on. */
  let ports: number[] = [];
  const target = await startTended(kind, { ports: [LINK] }, (port, bytes) => {
    const frame = Buffer.from(bytes);
    if (port === MARKER_OUT) markers.put(frame.equals(MARKER));
    else if (port !== LINK) left.put(outputOf(ports[port - FIRST_ENDPOINT] ?? -port, frame));
    else if (frame.readUInt32BE() !== PROBE_MAGIC) left.put(outputOf(unwrap(frame).port, unwrap(frame).frame));
  });
  const { device } = target;
  const endpointOf = (port: number): number => FIRST_ENDPOINT + ports.indexOf(port);
  let [loads, sent] = [0, 0];
  let loaded: { program: Program; plan: ReturnType<typeof plan> };

  function plan(program: Program, script: Script) {
    const { config, packets, outputs } = script;
    const cpuPort = cpuPortFor(script);
    const inputs = [...new Set(packets.map(({ port }) => port))];
    const all = [...new Set([...inputs, ...outputs.flat().map((output) => Number.parseInt(output, 10))])];
    ports = all.slice(0, MAX_ENDPOINTS);
    const listed = all.filter((port) => port !== cpuPort);
    const exit = (port: number) =>
      port % 2 === 0 && ports.includes(port) ? deliver(endpointOf(port)) : send({ link: LINK, path: PATH, port });
    return {
      residents: [
        resident("firewall", FIREWALL_SLOT, FIREWALL),
        resident(`twin-${loads}`, TWIN_SLOT, program),
        { ...resident(`subject-${loads}`, SLOT, withRawPacketIo(program), config, listed), cpuPort },
        resident("wire", WIRE_SLOT, WIRE),
      ],
      endpointPorts: [MARKER_IN, MARKER_OUT, ...ports.map(endpointOf)],
      rules: [
        rule("marker-in", [0, MARKER_IN], handOver(WIRE_SLOT, 1)),
        rule("marker-out", [WIRE_SLOT, 2], deliver(MARKER_OUT)),
        ...inputs.map((port) => rule(`in-${port}`, [0, endpointOf(port)], handOver(SLOT, port))),
        ...listed.map((port) => rule(`out-${port}`, [SLOT, port], exit(port))),
      ],
      arrivals: inputs.map((port) => ({
        shim: { link: LINK, path: PATH, slot: SLOT, port },
        hop: handOver(SLOT, port),
      })),
    };
  }

  async function passMarker(): Promise<void> {
    device.inject(MARKER_IN, MARKER);
    if (!(await markers.until(1, MARKER_PATIENCE_MS)) || !(await markers.next()))
      throw new Error("its neighbour stopped");
  }

  async function sendPacket({ port, frame }: Packet): Promise<void> {
    // An Endpoint takes only Ethernet frames.
    if (sent++ % 2 === 0 && frame.length >= ETHERNET_BYTES) device.inject(endpointOf(port), frame);
    else device.inject(LINK, underShim({ path: PATH, slot: SLOT, port }, frame));
    await passMarker();
  }

  return {
    name: `linked on ${kind}`,
    async load(program, script) {
      loads++;
      loaded = { program, plan: plan(program, script) };
      target.listen(`subject-${loads}`, cpuPortFor(script), left.put);
      await target.assign(loaded.plan);
      await passMarker();
    },
    send: sendPacket,
    pushAmid(packets) {
      const residents = loaded.plan.residents.map((each) =>
        each.slot === TWIN_SLOT ? resident("newcomer", TWIN_SLOT, WIRE) : each,
      );
      return target.pushAmid({ ...loaded.plan, residents }, packets, async (packet) => {
        await sendPacket(packet);
        if (await left.until(1, 0)) throw new Error(`a frame left while its gate was shut, ${await left.next()}`);
      });
    },
    left,
    counts: () => target.counts(`subject-${loads}`, loaded.program),
    cells: () => target.cells(`subject-${loads}`),
    async losses() {
      await passMarker();
      // A frame for a port that the script never uses is dropped, and shows only here.
      return target.losses(`subject-${loads}`);
    },
    isBreached: () => !device.alive(),
    stop: target.stop,
  };
}
