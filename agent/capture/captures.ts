import { setTimeout as sleep } from "node:timers/promises";
import type { WebSocket } from "ws";
import { failedPrecondition } from "../../base/fleet-error.ts";
import { decodeCopy } from "../../bmv2/link/channel/protocol.ts";
import { FABRIC_SLOT, offeredCell, TAP_NUMBERS } from "../../p4/fabric/constants.ts";
import type { OpenCapture, Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { readCells } from "../fabric/counters.ts";
import type { Tap } from "../fabric/taps.ts";
import { FILTERS } from "../fabric/vocabulary.ts";
import { whyNoCpuPort, whyNoStreams } from "../nf-switch/capability.ts";
import type { SyncContext } from "../pipeline/pipeline.ts";
import type { PipelineReconciler } from "../pipeline/reconciler.ts";
import type { Prober } from "../probes/prober.ts";
import { Feed } from "./feed.ts";

const [MAX_CAPTURES, MAX_OF_TENANT] = [8, 4];
/** How often a capture's missed frames are counted, and how long the copies that the switch has made then get to arrive. */
const [COUNT_MS, SETTLE_MS] = [200, 50];

interface CaptureParts extends Pick<SyncContext, "settings" | "folder"> {
  readonly prober: Pick<Prober, "lacksCpuPort">;
  readonly reconciler: Pick<PipelineReconciler, "resteer" | "withSession">;
}

interface Capture extends Pick<Tap, "lane"> {
  /** The resident whose port it is, if the port is not the switch's own. */
  readonly uid: string;
  readonly request: OpenCapture;
  readonly feed: Feed;
  isTapping: boolean;
}

/** The captures on one switch. They are kept only in memory, so each ends with its tunnel, or with the agent. */
export class Captures {
  /** By their taps' numbers. */
  readonly #captures = new Map<number, Capture>();
  readonly #serving = new Set<Promise<void>>();
  /** The free numbers, the longest unused first, so that no late copy goes to a later capture, which may be another tenant's. */
  readonly #free: number[];

  constructor(private readonly parts: CaptureParts) {
    const { taps: left = [] } = parts.folder.state;
    this.#free = [...[...Array(TAP_NUMBERS).keys()].filter((number) => !left.includes(number)), ...left];
  }

  /** A capture of an NF that has yet to arrive waits for it. */
  tapsAmong(residents: readonly Resident[]): Tap[] {
    return [...this.#captures].flatMap(([number, { uid, request, lane, isTapping }]) => {
      const { port, match, halvings, isPhysical } = request;
      const slot = isPhysical ? FABRIC_SLOT : residents.find((each) => each.uid === uid)?.slot;
      return isTapping && slot !== undefined ? { number, lane, slot, port, match, halvings } : [];
    });
  }

  /** Resolves once the switch copies the port's frames, and they go to the socket that `dial` gives. */
  async open(uid: string, request: OpenCapture, dial: () => Promise<WebSocket>): Promise<void> {
    const [number, capture] = this.#admit(uid, request);
    try {
      capture.feed.startAt(await this.#readOffered(number));
      capture.isTapping = true;
      await this.parts.reconciler.resteer();
      capture.feed.connect(await dial());
    } catch (error) {
      await this.#untap(capture);
      this.#release(number);
      throw error;
    }
    const served = this.#serve(number, capture).finally(() => this.#serving.delete(served));
    this.#serving.add(served);
  }

  /** Takes a packet from the switch, if it is a copy. */
  receive(payload: Uint8Array): boolean {
    const copy = decodeCopy(payload);
    for (const number of copy?.taps ?? []) if (copy) this.#captures.get(number)?.feed.add(copy);
    return copy !== undefined;
  }

  /** Takes the taps off the switch. */
  async stop(): Promise<void> {
    for (const { feed } of this.#captures.values()) feed.finishing.abort();
    await Promise.all(this.#serving);
  }

  #admit(uid: string, request: OpenCapture): [number, Capture] {
    const { settings } = this.parts;
    const all = [...this.#captures.values()];
    // A physical port has several names: those of an Endpoint or an NF that has just gone, and of the next.
    const onPort = all.filter(
      (each) => each.request.port === request.port && (request.isPhysical ? each.request.isPhysical : each.uid === uid),
    );
    const lane = FILTERS.findIndex((_, at) => onPort.every((each) => each.lane !== at));
    const ofTenant = all.filter((each) => request.tenant !== "" && each.request.tenant === request.tenant);
    const full = (what: string): string => `${what} already; end one, or wait until one has ended`;
    const problem =
      this.#whyIncapable() ??
      (lane < 0 ? full(`that port has ${FILTERS.length} captures`) : undefined) ??
      (ofTenant.length >= MAX_OF_TENANT
        ? full(`your namespace has ${MAX_OF_TENANT} captures on ${settings.name}`)
        : undefined) ??
      (all.length >= MAX_CAPTURES ? full(`${settings.name} has ${MAX_CAPTURES} captures`) : undefined);
    if (problem) throw failedPrecondition(problem);
    // There are more numbers than MAX_CAPTURES.
    const number = this.#free.shift() ?? 0;
    const capture = { uid, request, lane, feed: new Feed(request.name), isTapping: false };
    this.#captures.set(number, capture);
    return [number, capture];
  }

  #release(number: number): void {
    this.#captures.delete(number);
    this.#free.push(number);
  }

  #whyIncapable(): string | undefined {
    const { settings, folder, prober } = this.parts;
    const { pipeline } = folder.state;
    if (prober.lacksCpuPort()) return whyNoCpuPort(settings);
    if (pipeline && pipeline.fabric === undefined)
      return `an earlier p4fleet pushed the pipeline of ${settings.name}, which cannot copy frames; it is kept for its NFs' registers, so drain ${settings.name} to replace it`;
    return pipeline && whyNoStreams(pipeline, settings);
  }

  async #serve(number: number, capture: Capture): Promise<void> {
    const { feed } = capture;
    const { signal } = feed.finishing;
    const count = async (): Promise<void> => {
      const offered = await this.#readOffered(number).catch(() => undefined);
      await sleep(SETTLE_MS);
      if (offered !== undefined) feed.account(offered);
    };
    while (await sleep(COUNT_MS, true, { signal }).catch(() => false)) await count();
    await this.#untap(capture);
    await count();
    this.#release(number);
    feed.close();
  }

  /** If the switch cannot be written now, the next sync takes the tap off. */
  async #untap(capture: Capture): Promise<void> {
    capture.isTapping = false;
    await this.parts.reconciler.resteer().catch(() => {});
  }

  async #readOffered(number: number): Promise<number> {
    const cell = offeredCell(number);
    const counts = await this.parts.reconciler.withSession((session) => readCells(session, [cell]));
    return Number(counts.get(cell)?.packetCount ?? 0);
  }
}
