import type { MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { idOf } from "../../../p4/p4info/lookup.ts";
import {
  P4Ids_Prefix as Prefix,
  ActionRef_Scope as Scope,
  type Table as TableInfo,
} from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  Update_Type as Change,
  type DirectCounterEntry,
  type DirectMeterEntry,
  type TableAction,
  type TableActionSchema,
  type TableEntry,
  type TableEntrySchema,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Call, Entry, MatchTable } from "../datapath/match-table.ts";
import type { Profile } from "./action-profile.ts";
import type { ActionSet } from "./action-set.ts";
import type { Ageing } from "./ageing.ts";
import { counterData, createMeter } from "./cells.ts";
import { demand, type EntityInit } from "./protocol.ts";
import { decodeKey, encodeKey } from "./table-key.ts";

/** What a client wrote with an entry and the engine has no use for. The program's own entries have none. */
interface Note {
  metadata: Uint8Array;
  controllerMetadata: bigint;
  idleTimeoutNs: bigint;
  indirect: { action: TableAction; release(): void } | undefined;
}

const NO_BYTES = new Uint8Array();

/** A table as P4Runtime shows it, with its direct counter and meter. */
export class Table {
  private readonly notes = new Map<Entry, Note>();
  private defaultMetadata: Uint8Array = NO_BYTES;

  constructor(
    private readonly info: TableInfo,
    private readonly live: MatchTable,
    private readonly actions: ActionSet,
    private readonly profile: Profile | undefined,
    /** Only a table with idle timeouts has this. */
    private readonly ageing: Ageing | undefined,
  ) {}

  write(change: Change, written: TableEntry): void {
    demand(!written.timeSinceLastHit, "time_since_last_hit is only for reads");
    if (written.isDefaultAction) {
      this.writeDefault(change, written);
      return;
    }
    const { match, priority } = decodeKey(this.info, written);
    const found = this.live.find(match, priority);
    const note = found && this.notes.get(found);
    if (change === Change.DELETE) {
      demand(found && note, "there is no such entry", status.NOT_FOUND);
      note.indirect?.release();
      this.notes.delete(found);
      this.ageing?.forget(found);
      this.live.remove(found);
      return;
    }

    const { action, counterData: counted, meterConfig, controllerMetadata, idleTimeoutNs } = written;
    demand(action, "an entry needs an action");
    const call = this.profile ? undefined : this.decodeCall(action, Scope.DEFAULT_ONLY);
    if (counted) this.requireDirect("counter");
    if (meterConfig) this.requireDirect("meter");
    const meter = meterConfig && createMeter(meterConfig);
    demand(idleTimeoutNs === 0n || (this.ageing && idleTimeoutNs > 0n), "this idle timeout does not suit the table");
    if (change === Change.MODIFY) demand(note, "there is no such entry", status.NOT_FOUND);
    else this.requireRoom(note);

    const binding = this.profile?.bind(action);
    const calls = binding?.calls ?? (call ? [call] : []);
    const entry = found ?? this.live.add(match, priority, calls);
    note?.indirect?.release();
    entry.calls = calls;
    // The specification has a MODIFY with no rates reset the meter. BMv2 leaves it alone.
    if (meter) entry.meter = meter;
    if (counted) [entry.packets, entry.bytes] = [Number(counted.packetCount), Number(counted.byteCount)];
    const indirect = binding && { action, release: binding.release };
    this.notes.set(entry, { metadata: keep(written.metadata), controllerMetadata, idleTimeoutNs, indirect });
    this.ageing?.restart(entry, idleTimeoutNs);
  }

  read(wanted: TableEntry): EntityInit[] {
    const tableId = idOf(this.info);
    const ageing = wanted.timeSinceLastHit && this.ageing;
    const canAge = ageing && !wanted.isDefaultAction;
    demand(!wanted.timeSinceLastHit || canAge, "only entries with idle timeouts have a time_since_last_hit");
    if (wanted.isDefaultAction) {
      const action = this.encodeCall(this.live.defaultCall);
      return [
        { case: "tableEntry", value: { tableId, isDefaultAction: true, action, metadata: this.defaultMetadata } },
      ];
    }
    const withCounts = wanted.counterData && this.hasDirect("counter");
    return this.matching(wanted).map((entry) => {
      const note = this.notes.get(entry);
      const value = {
        ...this.identify(entry),
        action: note?.indirect?.action ?? this.encodeCall(entry.calls[0]),
        metadata: note?.metadata,
        controllerMetadata: note?.controllerMetadata,
        idleTimeoutNs: note?.idleTimeoutNs,
        timeSinceLastHit: ageing && { elapsedNs: ageing.sinceLastHitNs(entry) },
        counterData: withCounts ? counterData(entry.packets, entry.bytes) : undefined,
        meterConfig: wanted.meterConfig && entry.meter?.rates,
      };
      return { case: "tableEntry", value };
    });
  }

  /** The entries that have become idle, with the fields that BMv2 notifies. */
  sweep(): MessageInitShape<typeof TableEntrySchema>[] {
    return (this.ageing?.sweep() ?? []).map((entry) => {
      const { controllerMetadata, idleTimeoutNs } = this.notes.get(entry) ?? {};
      return { ...this.identify(entry), controllerMetadata, idleTimeoutNs };
    });
  }

  writeCounter(change: Change, owner: TableEntry, { data }: DirectCounterEntry): void {
    const entry = this.owning("counter", change, owner);
    [entry.packets, entry.bytes] = [Number(data?.packetCount ?? 0), Number(data?.byteCount ?? 0)];
  }

  writeMeter(change: Change, owner: TableEntry, { config }: DirectMeterEntry): void {
    this.owning("meter", change, owner).meter = config && createMeter(config);
  }

  readDirect(kind: "counter" | "meter", wanted: TableEntry): EntityInit[] {
    this.requireDirect(kind);
    const entries = wanted.match.length === 0 ? this.live.entries() : [this.owning(kind, Change.MODIFY, wanted)];
    return entries.map((entry) => {
      const tableEntry = this.identify(entry);
      return kind === "counter"
        ? { case: "directCounterEntry", value: { tableEntry, data: counterData(entry.packets, entry.bytes) } }
        : { case: "directMeterEntry", value: { tableEntry, config: entry.meter?.rates } };
    });
  }

  private writeDefault(change: Change, { match, priority, action, metadata }: TableEntry): void {
    demand(change === Change.MODIFY, "a default entry takes only MODIFY");
    demand(match.length === 0 && priority === 0, "a default entry has no match and no priority");
    demand(!this.profile, "an indirect table's default cannot be set");
    demand(this.info.constDefaultActionId === 0, "the default action is const", status.PERMISSION_DENIED);
    const call = action && this.decodeCall(action, Scope.TABLE_ONLY);
    demand(!call || !this.live.definition.constDefault, "the default action is const", status.UNKNOWN);
    if (call) this.live.defaultCall = call;
    else this.live.resetDefault();
    this.defaultMetadata = call ? keep(metadata) : NO_BYTES;
  }

  private decodeCall({ type }: TableAction, barred: Scope): Call {
    demand(type.case === "action", "this table takes a plain action");
    const call = this.actions.decode(type.value);
    const { scope } = this.info.actionRefs.find(({ id }) => id === type.value.actionId) ?? {};
    demand(scope !== barred, `this action is ${Scope[barred]}`, status.PERMISSION_DENIED);
    return call;
  }

  private encodeCall(call: Call | undefined): MessageInitShape<typeof TableActionSchema> | undefined {
    return call && { type: { case: "action", value: this.actions.encode(call) } };
  }

  private identify(entry: Entry) {
    return { tableId: idOf(this.info), ...encodeKey(this.info, entry) };
  }

  private matching(wanted: TableEntry): Entry[] {
    if (wanted.match.length === 0) return this.live.entries();
    const { match, priority } = decodeKey(this.info, wanted);
    const entry = this.live.find(match, priority);
    return entry ? [entry] : [];
  }

  private owning(kind: "counter" | "meter", change: Change, owner: TableEntry): Entry {
    this.requireDirect(kind);
    demand(change === Change.MODIFY, "counters and meters take only MODIFY");
    demand(!owner.isDefaultAction, `a default entry has no direct ${kind}`, status.UNKNOWN);
    const { match, priority } = decodeKey(this.info, owner);
    const entry = this.live.find(match, priority);
    demand(entry, "there is no such entry");
    return entry;
  }

  private requireRoom(existing: Note | undefined): void {
    const { entries, keys, size } = this.live.definition;
    demand(!existing, "the entry exists; use MODIFY", status.ALREADY_EXISTS);
    const hasWritableKey = keys.length > 0 && this.info.matchFields.every(({ bitwidth }) => bitwidth > 0);
    demand(!entries && hasWritableKey, "the table takes no entries", status.UNKNOWN);
    demand(this.live.size < size, `the table is full, at ${size} entries`, status.UNKNOWN);
  }

  private hasDirect(kind: "counter" | "meter"): boolean {
    const prefix = kind === "counter" ? Prefix.DIRECT_COUNTER : Prefix.DIRECT_METER;
    return this.info.directResourceIds.some((id) => id >>> 24 === prefix);
  }

  private requireDirect(kind: "counter" | "meter"): void {
    demand(this.hasDirect(kind), `the table has no direct ${kind}`);
  }
}

/** Decoded bytes are a view of their whole request, which would be kept with them. */
function keep(bytes: Uint8Array): Uint8Array {
  return bytes.length === 0 ? NO_BYTES : Uint8Array.from(bytes);
}
