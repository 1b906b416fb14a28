import { DROP_PORT, type FabricFields, STANDARD_METADATA } from "../../bmv2/link/fabric-fields.ts";
import type { TraceEvent, Waiter } from "../../bmv2/switch/datapath/surroundings.ts";
import type { Engine } from "../../bmv2/switch/engine.ts";
import { loadPipeline } from "../../bmv2/switch/p4runtime/pipeline.ts";
import { FIRST_PORT_CELL } from "../../p4/fabric/constants.ts";
import { aliasOf } from "../../p4/p4info/lookup.ts";
import { digestStep } from "./digests.ts";
import { fateOf, lossIn, replicaIn, type Source } from "./fates.ts";
import { changesBetween, type Headers } from "./headers.ts";
import { fillRegisters, type LiveRegisters, registerStep } from "./registers.ts";
import type { Occupant, StandIn } from "./stand-in.ts";
import type { Step } from "./steps.ts";
import { keyOf, ownObject, type TableEvent, tableStep } from "./tables.ts";

/** A frame at a port of the stand-in, with the steps that have brought it there and that it adds to. */
export interface Flight {
  readonly port: number;
  readonly frame: Uint8Array;
  readonly steps: Step[];
  /** How many copies of copies it is. */
  readonly depth: number;
}

/** What is left of a whole trace's allowance. The fabric bounds loops, and a Dedicated target does not. */
export interface Budget {
  passes: number;
}

/** The packet, or one of its copies. */
interface Strand {
  readonly steps: Step[];
  readonly depth: number;
  source: Source;
  /** The NF that has it, and its headers as they came in. */
  visit?: { readonly occupant: Occupant; readonly before: Headers } | undefined;
  stage?: "ingress" | "egress";
  egressPort?: number;
  /** The NF's port that the fabric has looked up in `exits`. A replica or a clone skips that table. */
  exitPort?: number | undefined;
  /** The fabric's verdict on this pass, which is told once the NF's egress has had its say. */
  cell?: number | undefined;
  replica?: string | undefined;
  /** Why the fabric would drop it without counting it. */
  doom?: string | undefined;
  /** The last action that the NF has run, while it is not known whether that marks the packet for dropping. */
  suspect?: string | undefined;
  /** What has marked it. */
  culprit?: string | undefined;
}

const MAX_DEPTH = 32;
/** The time for an NF whose clock has not been read. No packet meets a real switch at time 0. */
const DEFAULT_CLOCK_US = 1_000_000;

class OverBudget extends Error {}

/** Runs frames through a stand-in on the embedded engine, and tells what the engine does in the user's names. */
export class Narrator {
  /** The NFs that have had the packet, and those of them that drew a random number. */
  readonly visited = new Set<Occupant>();
  readonly gamblers = new Set<Occupant>();

  readonly #engine: Engine;
  readonly #waiting = new Map<number, Strand>();
  readonly #unfinished = new Set<Strand>();
  #strand: Strand = { steps: [], depth: 0, source: { port: "" } };
  #sent: Flight[] = [];
  #fault: string | undefined;

  constructor(
    private readonly standIn: StandIn,
    private readonly budget: Budget,
    /** For each NF that has registers. */
    readonly live: ReadonlyMap<Occupant, LiveRegisters>,
  ) {
    const pipeline = loadPipeline(standIn.program, {
      trace: (event) => this.#hear(event),
      transmit: (port, frame) => {
        const { steps, depth, source } = this.#strand;
        // On a Shared target it is the fabric that sends a packet to a controller, and `fateOf` that tells of it.
        if (source.cpuPortOf && !standIn.fabric) steps.push({ kind: "controller", name: source.cpuPortOf });
        else this.#sent.push({ port, frame, steps, depth });
        this.#unfinished.delete(this.#strand);
      },
      nowUs: () => this.#clockOf(standIn.fabric ? undefined : standIn.occupants[0]),
      log: (text) => this.#strand.steps.push({ kind: "log", text }),
      fault: (reason) => {
        this.#fault = reason;
      },
      random: () => {
        if (this.#strand.visit) this.gamblers.add(this.#strand.visit.occupant);
        return Math.random();
      },
    });
    this.#engine = pipeline.engine;
    for (const { type, entity } of standIn.updates) pipeline.write(type, entity);
    for (const [occupant, registers] of live) fillRegisters(this.#engine, occupant, registers);
  }

  /** Takes a frame that has come from the port called `source`, and returns those that leave. */
  run({ port, frame, steps, depth }: Flight, source: string): Flight[] {
    const at = this.standIn.target;
    this.#strand = { steps, depth, source: { port: source } };
    this.#unfinished.add(this.#strand);
    this.#sent = [];
    this.#fault = undefined;
    try {
      this.#engine.process(port, frame);
      // A fault ends the copies that were waiting too.
      for (const each of this.#unfinished) each.steps.push({ kind: "dropped", at, reason: this.#fault ?? "it ended" });
    } catch (error) {
      if (!(error instanceof OverBudget)) throw error;
      const reason = "it makes more passes or copies than a trace follows; look for a loop";
      for (const each of this.#unfinished) each.steps.push({ kind: "untraced", at, reason });
    }
    this.#unfinished.clear();
    this.#waiting.clear();
    return this.#sent;
  }

  #hear(event: TraceEvent): void {
    if (event.kind === "table" || event.kind === "drop") this.#judgeSuspect();
    switch (event.kind) {
      case "ingress":
      case "egress":
        if (--this.budget.passes < 0 || this.#strand.depth > MAX_DEPTH) throw new OverBudget();
        this.#strand.stage = event.kind;
        this.#strand.suspect = this.#strand.culprit = undefined;
        if (event.kind === "ingress") this.#enter(event.port);
        else this.#strand.egressPort = event.port;
        // The NFs of a Shared target take turns in one engine, and each has a clock of its own.
        if (this.standIn.fabric) this.#engine.restamp(event.kind, this.#clockOf(this.#strand.visit?.occupant));
        break;
      case "table":
        this.#lookUp(event);
        break;
      case "count":
        this.#count(event.counter.name, event.index);
        break;
      case "register":
      case "digest": {
        const { visit, steps } = this.#strand;
        if (!visit) break;
        const step = event.kind === "digest" ? digestStep(visit.occupant, event) : registerStep(visit.occupant, event);
        if (step) steps.push(step);
        break;
      }
      case "wait":
        this.#wait(event.pass, event.as);
        break;
      case "resume":
        this.#strand = this.#waiting.get(event.pass) ?? this.#strand;
        break;
      case "deparse":
        // A Dedicated target's own recirculation shows only afterwards, in `#wait`.
        if (this.#fabricField("recirculate_list") === 0) this.#finishPass();
        else this.#tellChanges();
        break;
      case "drop":
        this.#drop(event.reason);
    }
  }

  #enter(physicalPort: number): void {
    const strand = this.#strand;
    const { fabric, occupants, target } = this.standIn;
    const running = this.#fabricField("running");
    const occupant = fabric ? occupants.find(({ slot }) => slot === running) : occupants[0];
    if (occupant && !strand.visit) {
      const port = portName(occupant, fabric ? this.#fabricField("shim_port") : physicalPort);
      strand.steps.push({ kind: "function", name: occupant.name, port, target });
      this.visited.add(occupant);
    }
    strand.visit = occupant && { occupant, before: occupant.headers.parsed(this.#engine) };
    strand.cell = strand.replica = strand.doom = strand.exitPort = undefined;
  }

  #lookUp(event: TableEvent): void {
    const strand = this.#strand;
    const { fabric, target } = this.standIn;
    const step = strand.visit && tableStep(this.#engine, strand.visit.occupant, event);
    if (step) strand.steps.push(step);
    if (step?.kind === "action") strand.suspect = `it ran action ${step.name}`;
    if (step?.kind === "table" && step.action)
      strand.suspect = `${step.entry ? "an entry" : "the default"} of table ${step.table} ran ${step.action.name}`;
    const [, name] = /^Fabric(?:In|E)gress\.(\w+)$/.exec(event.table.name) ?? [];
    if (!fabric || !name) return;
    const [first = 0, second = 0] = keyOf(this.#engine, event.table).map(Number);
    if (name === "exits") strand.exitPort = second;
    if (name === "buckets") strand.replica = replicaIn(fabric, first, second);
    if (name === "groups") strand.doom = `multicast group ${second} has no replicas; give it some in the NF's config`;
    if (name === "ports" && !event.entry) strand.doom = `${target}:${first} takes only frames from another fabric`;
    if (name.endsWith("_sessions") && !event.entry) this.#remark(`clones to session ${second}, which its config lacks`);
  }

  /** Looks at what the last action has done to `egress_spec`, which a linked NF may have a copy of. */
  #judgeSuspect(): void {
    const strand = this.#strand;
    if (!strand.visit) return;
    const all = this.#engine.describe();
    const isMarked = [strand.visit.occupant.prefix, ""].some(
      (prefix) => Number(all.get(prefix + STANDARD_METADATA)?.get("egress_spec")) === DROP_PORT,
    );
    strand.culprit = isMarked ? (strand.culprit ?? strand.suspect ?? `its ${strand.stage} code dropped it`) : undefined;
    strand.suspect = undefined;
  }

  #count(counter: string, index: number): void {
    const strand = this.#strand;
    const occupant = strand.visit?.occupant;
    if (this.standIn.fabric && counter === "tally") {
      const loss = lossIn(index);
      // A port's counts say nothing of a packet's fate, and whether it fits a Link is judged at the Link.
      if (index >= FIRST_PORT_CELL || loss === "overMtu") return;
      strand.cell = index;
      // These are turned away before the NF that their shim names has run.
      if (occupant && (loss === "untrusted" || (loss === "looped" && strand.stage === "ingress"))) {
        if (strand.steps.at(-1)?.kind === "function") strand.steps.pop();
        strand.visit = undefined;
      }
      return;
    }
    const info = occupant && ownObject(occupant, occupant.p4info.counters, counter);
    if (info) strand.steps.push({ kind: "count", counter: aliasOf(info), index });
  }

  #wait(pass: number, as: Waiter): void {
    const strand = this.#strand;
    if (as === "clone" || as === "replica") {
      const copy: Strand = { ...strand, steps: [], depth: strand.depth + 1 };
      copy.cell = copy.doom = copy.exitPort = undefined;
      strand.steps.push({ kind: "copy", cause: as === "clone" ? as : "multicast", steps: copy.steps });
      if (as === "replica") this.#unfinished.delete(strand);
      this.#unfinished.add(copy);
      this.#waiting.set(pass, copy);
      return;
    }
    this.#waiting.set(pass, strand);
    const [own] = this.standIn.fabric ? [] : this.standIn.occupants;
    if (own && as === "recirculated") {
      strand.steps.pop();
      strand.visit = { occupant: own, before: new Map() };
    }
    if (as !== "original" && strand.visit) this.#remark(as === "resubmitted" ? "resubmits it" : "recirculates it");
  }

  #drop(reason: string): void {
    const strand = this.#strand;
    this.#unfinished.delete(strand);
    if (strand.cell !== undefined && !this.#fault) {
      this.#finishPass();
      return;
    }
    const at = strand.visit?.occupant.name ?? this.standIn.target;
    strand.steps.push({ kind: "dropped", at, reason: this.#fault ?? strand.doom ?? strand.culprit ?? reason });
  }

  #finishPass(): void {
    const strand = this.#strand;
    if (strand.visit) {
      const { occupant } = strand.visit;
      const number = this.standIn.fabric
        ? (strand.exitPort ?? this.#fabricField("out_port"))
        : (strand.egressPort ?? 0);
      const port = portName(occupant, number);
      this.#tellChanges();
      strand.steps.push({ kind: "leave", name: occupant.name, port });
      const isUnlisted = !Object.values(occupant.ports).includes(number);
      const cpuPortOf = number === occupant.cpuPort ? occupant.name : undefined;
      strand.source = { port: `${occupant.name}:${port}`, isUnlisted, cpuPortOf };
      strand.visit = undefined;
    }
    if (strand.cell !== undefined)
      strand.steps.push(...fateOf(this.standIn, strand.cell, strand.source, strand.replica));
  }

  #tellChanges(): void {
    const { visit, steps } = this.#strand;
    if (visit) steps.push(...changesBetween(visit.before, visit.occupant.headers.emitted(this.#engine)));
  }

  #clockOf(occupant: Occupant | undefined): number {
    const registers = occupant && this.live.get(occupant);
    return registers && "clockUs" in registers ? registers.clockUs : DEFAULT_CLOCK_US;
  }

  #remark(text: string): void {
    this.#strand.steps.push({ kind: "remark", text });
  }

  /** A field of the fabric's metadata. One that no resident needs is trimmed away, and reads as 0. */
  #fabricField(name: keyof FabricFields): number {
    const [header = "", field = ""] = this.standIn.fabric?.fabricFields[name] ?? [];
    return Number(this.#engine.describe().get(header)?.get(field) ?? 0n);
  }
}

function portName({ ports }: Occupant, number: number): string {
  return Object.keys(ports).find((name) => ports[name] === number) ?? String(number);
}
