import { status } from "@grpc/grpc-js";
import { demand, StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import { withFields } from "../../p4/entries/rewrite.ts";
import { type Entity, type Update, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { DataFolder } from "../data-folder.ts";
import type { Settings } from "../options.ts";
import type { PipelineReconciler } from "../pipeline/reconciler.ts";
import { initialValues } from "../state/start.ts";
import type { NfStates } from "../state/states.ts";
import { counterIn, hasCounted } from "../tables/read-section.ts";
import type { Layout } from "../written/entity-set.ts";
import { NO_LIFE, putOf } from "../written/journal.ts";
import { type Step, stepsOf } from "../written/steps.ts";
import { entityOf, orRefusal } from "../written/validate.ts";
import type { WrittenNfs } from "../written/written-nfs.ts";
import { type Reader, readEntities } from "./read-entities.ts";
import { diskIsFull, setIn, statusOf, type Verdict, writeSteps } from "./write-entities.ts";

/** One life of an NF's state. It outlasts relinks, moves, updates and restarts of the agent. */
export interface Life {
  /** Changes only when what clients wrote, or the registers, are lost. `clear` keeps it. It may be NO_LIFE. */
  readonly id: string;
  /** What a client last pushed the program with. */
  readonly cookie: bigint | undefined;
}

/**
 * Residents' entities as their own controllers see them, under their programs' own ids and ports. The calls for one
 * resident run in the order in which they are made. A call that fails as a whole rejects with a StatusError.
 * UNAVAILABLE means that nothing was done, and that the call may be sent again, here or wherever the NF has gone.
 */
export interface NfEntities {
  /**
   * From the first call of this, or of any that writes, the NF counts as having state, which goes with it when it moves.
   * A viewer's call leaves that as it is.
   */
  life(uid: string, caller?: { readonly isViewer: boolean }): Promise<Life>;
  /**
   * One verdict for each update, undefined for success. What succeeded is on the switch and on disk. If the switch is
   * lost midway, the last verdicts are UNAVAILABLE. `updates` may be gone through twice.
   */
  write(uid: string, updates: Iterable<Update>): Promise<(StatusError | undefined)[]>;
  read(uid: string, queries: readonly Entity[]): Promise<Entity[]>;
  /** What a push of the NF's own program does: it forgets its state, and keeps its config's entries. */
  clear(uid: string, cookie: bigint | undefined): Promise<void>;
  /** Takes a push's cookie, and keeps the state. */
  setCookie(uid: string, cookie: bigint | undefined): Promise<void>;
  /**
   * Tells `listener` the id of the resident's life when that may have changed, or the resident has come or gone, even
   * while its switch is away. It does so until the result is called.
   */
  watch(uid: string, listener: (life: string | undefined) => void): () => void;
}

export interface EntityParts {
  readonly settings: Settings;
  readonly folder: DataFolder;
  readonly reconciler: PipelineReconciler;
  readonly states: NfStates;
  readonly written: WrittenNfs;
}

/** A call that `joins` changes no entity, but makes the NF one that has state. */
type Access = "reads" | "joins" | "writes";

/** Bounds the agent's memory for one answer. */
const MAX_READ_ENTITIES = 1 << 19;

export function createNfEntities({ settings, folder, reconciler, states, written }: EntityParts): NfEntities {
  /** A tenant is not told the switch's address. */
  const discreet = ({ code, message }: StatusError): StatusError =>
    new StatusError(code, message.replaceAll(settings.switch.address, settings.name));

  /** Runs a call in its place among the resident's others, if the resident is the one that has the NF's state. */
  function call<T>(uid: string, access: Access, work: (reader: Reader) => Promise<T>): Promise<T> {
    return written
      .inOrder(uid, async () => {
        const resident = folder.state.assignment?.residents.find((each) => each.uid === uid);
        demand(resident, `the NF is not on ${settings.name}`, status.UNAVAILABLE);
        const isComing = resident.transfer && !states.hasTakenOver(resident);
        const isAway = resident.idle && (access === "writes" || !written.has(uid));
        demand(!isComing && !isAway, "the NF's state is being moved; try again", status.UNAVAILABLE);
        return work(await open(resident, access));
      })
      .catch((error: unknown) => Promise.reject(discreet(statusOf(error))));
  }

  async function open({ uid, program: wanted }: Resident, access: Access): Promise<Reader> {
    const life = written.get(uid)?.header.life;
    if (life === undefined || (life === NO_LIFE && access !== "reads")) {
      const first = access === "reads" ? NO_LIFE : undefined;
      await reconciler.resync(uid, ({ resident, program }) => program && written.begin(resident, program, first));
    }
    return reconciler.takeTurn(uid, async (turn) => {
      const nf = written.get(uid);
      const layout = nf?.set?.layout;
      demand(!turn.nf.error, `the NF is not running: ${turn.nf.error}`, status.UNAVAILABLE);
      demand(
        nf && layout && turn.nf.resident.program === wanted,
        "the NF is being loaded; try again",
        status.UNAVAILABLE,
      );
      return { reconciler, states, uid, nf, layout, set: setIn(turn, { nf, layout }) };
    });
  }

  async function read(reader: Reader, queries: readonly Entity[]): Promise<Entity[]> {
    const found: Entity[] = [];
    for (const query of queries) {
      for await (const batch of readEntities(reader, query)) {
        for (const entity of batch) found.push(entity);
        const advice = `a read gives at most ${MAX_READ_ENTITIES} entities; ask for fewer`;
        demand(found.length <= MAX_READ_ENTITIES, advice, status.RESOURCE_EXHAUSTED);
      }
    }
    return found;
  }

  /** Each part goes in turns like any other write, so that clearing a large table keeps nobody from the switch. */
  async function clear(reader: Reader, cookie: bigint | undefined): Promise<void> {
    const { uid, nf, layout, set } = reader;
    const writeAll = async (updates: (Iterable<Step> | StatusError)[]): Promise<void> => {
      const failure = (await writeSteps(reader, updates)).find(
        (verdict) => verdict && verdict.code !== status.NOT_FOUND,
      );
      if (failure) throw failure;
    };
    // What is likely to fail does so before anything is cleared.
    const hasRegisters = layout.registers.size > 0 && states.hasRegisters(uid);
    await nf.tidy().catch(diskIsFull);

    const items = set.allWritten().reverse();
    await writeAll(items.map((item) => [{ kind: "remove", change: Update_Type.UNSPECIFIED, item }]));
    const counters = [
      entityOf({ case: "counterEntry", value: {} }),
      entityOf({ case: "directCounterEntry", value: { tableEntry: {} } }),
    ];
    for (const query of counters) {
      for await (const batch of readEntities(reader, query))
        await writeAll(prepare(layout, batch.flatMap(zeroed).map(putOf)));
    }
    const initial = initialValues({ program: layout, entries: set });
    if (hasRegisters) await states.write(uid, [{ name: "", value: 0n }, ...initial]);
    await nf.amend({ cookie }).catch(diskIsFull);
  }

  return {
    life: (uid, caller) =>
      call(uid, caller?.isViewer ? "reads" : "joins", async ({ nf: { header } }) => ({
        id: header.life,
        cookie: header.cookie,
      })),
    async write(uid, updates) {
      // The updates are checked at once, so that this overlaps with the switch's work on the call before.
      const expected = written.get(uid)?.set?.layout;
      const early = expected && prepare(expected, updates);
      const verdicts = await call(uid, "writes", (writer) =>
        writeSteps(writer, early && writer.layout === expected ? early : prepare(writer.layout, updates)),
      );
      return verdicts.map((verdict): Verdict => verdict && discreet(verdict));
    },
    read: (uid, queries) => call(uid, "reads", (reader) => read(reader, queries)),
    clear: (uid, cookie) => call(uid, "writes", (reader) => clear(reader, cookie)),
    setCookie: (uid, cookie) => call(uid, "writes", ({ nf }) => nf.amend({ cookie }).catch(diskIsFull)),
    watch: (uid, listener) => written.watch(uid, listener),
  };
}

const prepare = (layout: Layout, updates: Iterable<Update>): (Iterable<Step> | StatusError)[] =>
  Array.from(updates, (update) => orRefusal(() => stepsOf(layout, update)));

/** What resets a counter, if it has counted. */
function zeroed(subject: Entity): Entity[] {
  const data = counterIn(subject);
  return hasCounted(data) ? [withFields(subject, { data: { ...data, byteCount: 0n, packetCount: 0n } })] : [];
}
