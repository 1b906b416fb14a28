import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Action, CounterData, Entity, TableEntry } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Writer } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { aliasOf, byId } from "../p4info/lookup.ts";
import { decodeAction } from "./action.ts";
import { decodeEntry, type NamedEntry } from "./table-entry.ts";

export interface Count {
  readonly packets: number;
  readonly bytes: number;
}

export interface LiveEntry extends NamedEntry, Partial<Count> {
  /** For an action selector: the group that it chooses from. */
  readonly actions?: (ReturnType<typeof decodeAction> & { weight: number })[];
  /** Absent if the agent is too old to say. A client is the NF's own controller. */
  readonly writtenBy?: "program" | "config" | "client" | undefined;
}

const WRITERS: Partial<Record<Writer, LiveEntry["writtenBy"]>> = {
  [Writer.PROGRAM]: "program",
  [Writer.CONFIG]: "config",
  [Writer.CLIENT]: "client",
};

/** What was read from a switch, under a program's own names. */
export interface LiveState {
  readonly entries: LiveEntry[];
  readonly counters: (Count & { readonly counter: string; readonly index: number })[];
  /** Present if a limit was set: how many entries each table has beside its default, and cells each counter. */
  readonly totals?: Record<"tables" | "counters", Record<string, number>>;
}

const countOf = ({ packetCount, byteCount }: CounterData): Count => ({
  packets: Number(packetCount),
  bytes: Number(byteCount),
});

/** `writers` says who wrote each of `entities`. A `limit` keeps only the first so many of each table and counter. */
export function liveState(
  p4info: P4Info,
  entities: readonly Entity[],
  writers: readonly Writer[] = [],
  limit = Infinity,
): LiveState {
  const members = new Map<string, Action | undefined>();
  const groups = new Map<string, { memberId: number; weight: number }[]>();
  for (const { entity } of entities) {
    if (entity.case === "actionProfileMember")
      members.set(`${entity.value.actionProfileId} ${entity.value.memberId}`, entity.value.action);
    if (entity.case === "actionProfileGroup")
      groups.set(`${entity.value.actionProfileId} ${entity.value.groupId}`, entity.value.members);
  }

  const throughProfile = ({ tableId, action }: TableEntry): Partial<LiveEntry> => {
    const profile = byId(p4info.tables, tableId)?.implementationId;
    const member = (id: number): ReturnType<typeof decodeAction>[] => {
      const found = members.get(`${profile} ${id}`);
      return found ? [decodeAction(p4info, found)] : [];
    };
    if (action?.type.case === "actionProfileMemberId") return { action: member(action.type.value)[0] };
    if (action?.type.case === "actionProfileActionSet") {
      const listed = action.type.value.actionProfileActions;
      return {
        actions: listed.flatMap((each) =>
          each.action ? { ...decodeAction(p4info, each.action), weight: each.weight } : [],
        ),
      };
    }
    if (action?.type.case !== "actionProfileGroupId") return {};
    const group = groups.get(`${profile} ${action.type.value}`) ?? [];
    return { actions: group.flatMap(({ memberId, weight }) => member(memberId).map((call) => ({ ...call, weight }))) };
  };

  const seen = new Map<number, number>();
  const isPastLimit = (id: number): boolean => {
    const count = (seen.get(id) ?? 0) + 1;
    seen.set(id, count);
    return count > limit;
  };

  const state: LiveState = { entries: [], counters: [] };
  for (const [at, { entity }] of entities.entries()) {
    if (entity.case === "tableEntry") {
      if (!entity.value.isDefaultAction && isPastLimit(entity.value.tableId)) continue;
      const writtenBy = WRITERS[writers[at] ?? Writer.UNSPECIFIED];
      const { counterData } = entity.value;
      state.entries.push({
        ...decodeEntry(p4info, entity.value),
        ...throughProfile(entity.value),
        ...(counterData && countOf(counterData)),
        ...(writtenBy && { writtenBy }),
      });
    } else if (entity.case === "counterEntry" && entity.value.data) {
      if (isPastLimit(entity.value.counterId)) continue;
      const counter = aliasOf(byId(p4info.counters, entity.value.counterId) ?? {});
      state.counters.push({ counter, index: Number(entity.value.index?.index ?? 0), ...countOf(entity.value.data) });
    }
  }
  const totalsOf = (objects: P4Info["tables" | "counters"]): Record<string, number> =>
    Object.fromEntries(objects.map((each) => [aliasOf(each), seen.get(each.preamble?.id ?? 0) ?? 0]));
  if (limit === Infinity) return state;
  return { ...state, totals: { tables: totalsOf(p4info.tables), counters: totalsOf(p4info.counters) } };
}
