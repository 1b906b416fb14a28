import { status } from "@grpc/grpc-js";
import { MatchField_MatchType as MatchType } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { demand } from "./strict-profiles.ts";

const find = (objects, id) => {
  const object = objects.find(({ preamble }) => preamble.id === id);
  demand(object, `the P4Info has no object ${id}`, status.NOT_FOUND);
  return object;
};

/** The entities of one pipeline of the strict server, kept in `entries` as the chip would: every number at its full width. */
export function createChip(profile, p4info, entries) {
  const cells = new Map();

  function widened(bytes, { bitwidth }) {
    // Neither server translates strings, so this stands for one that does.
    if (bitwidth === 0) return Buffer.from(bytes);
    const width = Math.ceil(bitwidth / 8);
    profile.checkBytes(bytes, width);
    return Buffer.concat([Buffer.alloc(width - bytes.length), bytes]);
  }

  function keptAction({ actionId, params }) {
    const declared = find(p4info.actions, actionId).params;
    demand(params.length === declared.length, "a parameter is missing");
    const fieldOf = (paramId) => declared.find(({ id }) => id === paramId);
    return {
      actionId,
      params: params.map(({ paramId, value }) => ({ paramId, value: widened(value, fieldOf(paramId)) })),
    };
  }

  function keptKey({ tableId, match, priority, isDefaultAction }) {
    const { matchFields } = find(p4info.tables, tableId);
    const fields = match.map(({ fieldId, fieldMatchType: { case: kind, value } }) => {
      const field = matchFields.find(({ id }) => id === fieldId);
      demand(MatchType[field.match.value].toLowerCase() === kind, "the match is of another kind than its field");
      const parts = Object.entries(value).map(([name, part]) => [
        name,
        part instanceof Uint8Array ? widened(part, field) : part,
      ]);
      return { fieldId, fieldMatchType: { case: kind, value: Object.fromEntries(parts) } };
    });
    return { tableId, match: fields, priority, isDefaultAction };
  }

  const directMeterOf = (tableId) => p4info.directMeters.find(({ directTableId }) => directTableId === tableId);
  const inProfile = (kind, profileId, id) => `${kind} ${profileId} ${id}`;

  function keptEntry(entry) {
    const table = find(p4info.tables, entry.tableId);
    const { case: kind, value } = entry.action?.type ?? {};
    demand(!kind || (kind === "action") === (table.implementationId === 0), "the action does not suit the table");
    if (kind && kind !== "action")
      demand(entries.has(inProfile(kind.slice(0, -2), table.implementationId, value)), "no such member or group");
    const action = kind === "action" ? { type: { case: kind, value: keptAction(value) } } : entry.action;
    const { meterConfig, metadata, idleTimeoutNs } = entry;
    const kept = { ...keptKey(entry), action, meterConfig, metadata, idleTimeoutNs };
    return profile.keptEntry(kept, table, directMeterOf(entry.tableId));
  }

  function keptGroup(group) {
    const { withSelector, maxGroupSize } = find(p4info.actionProfiles, group.actionProfileId);
    const size = profile.groupSize(group);
    demand(withSelector && size <= maxGroupSize, "the group is larger than the selector's");
    demand(group.members.reduce((sum, { weight }) => sum + weight, 0) <= size, "the group is over its max_size");
    for (const { memberId } of group.members)
      demand(entries.has(inProfile("actionProfileMember", group.actionProfileId, memberId)), "no such member");
    return group;
  }

  /** For each kind of entity: what names one, and what is kept of it. */
  const kinds = {
    tableEntry: [(entry) => JSON.stringify(keptKey(entry)), keptEntry],
    actionProfileMember: [
      ({ actionProfileId, memberId }) => inProfile("actionProfileMember", actionProfileId, memberId),
      ({ actionProfileId, memberId, action }) => {
        find(p4info.actionProfiles, actionProfileId);
        return { actionProfileId, memberId, action: keptAction(action) };
      },
    ],
    actionProfileGroup: [
      ({ actionProfileId, groupId }) => inProfile("actionProfileGroup", actionProfileId, groupId),
      keptGroup,
    ],
    meterEntry: [
      ({ meterId, index }) => `meter ${meterId} ${index.index}`,
      ({ meterId, index, config }) => ({
        meterId,
        index,
        config: profile.keptRates(config, find(p4info.meters, meterId)),
      }),
    ],
    packetReplicationEngineEntry: [
      ({ type }) => `${type.case} ${type.value.sessionId ?? type.value.multicastGroupId}`,
      (entry) => {
        if (entry.type.case === "cloneSessionEntry") profile.checkCloneSession(entry.type.value);
        return entry;
      },
    ],
    digestEntry: [({ digestId }) => `digest ${digestId}`, (entry) => entry],
  };

  /** With no index, a RegisterEntry stands for every cell. */
  const indexesOf = ({ registerId, index }) =>
    index ? [index.index] : Array.from({ length: find(p4info.registers, registerId).size }, (_, at) => BigInt(at));

  function write(type, { case: kind, value }) {
    demand(!profile.unwritable.includes(kind), "Unsupported entity type", status.UNIMPLEMENTED);
    if (kind === "registerEntry") {
      demand(type === Update_Type.MODIFY, "a register can only be modified");
      for (const index of indexesOf(value)) cells.set(`${value.registerId} ${index}`, value.data.data.value);
      return;
    }
    if (kind === "directMeterEntry") {
      const entry = entries.get(kinds.tableEntry[0](value.tableEntry)).entity.value;
      entry.meterConfig = profile.keptRates(value.config, directMeterOf(entry.tableId));
      return;
    }
    const [nameOf, keep] = kinds[kind];
    const name = nameOf(value);
    profile.checkId(value.memberId ?? value.groupId ?? 0);
    if (kind === "meterEntry" || value.isDefaultAction) demand(type === Update_Type.MODIFY, "it can only be modified");
    else if (type === Update_Type.INSERT) demand(!entries.has(name), "it exists", status.ALREADY_EXISTS);
    else demand(entries.has(name), "it does not exist", status.NOT_FOUND);
    if (type === Update_Type.DELETE || (value.isDefaultAction && !value.action)) entries.delete(name);
    else entries.set(name, { entity: { case: kind, value: keep(value) } });
  }

  /** As the compiler does, it takes the table's last action where the P4Info names no default. */
  function initialDefault(tableId) {
    const { initialDefaultAction, actionRefs } = find(p4info.tables, tableId);
    const value = { actionId: initialDefaultAction?.actionId ?? actionRefs.at(-1).id };
    return { tableId, isDefaultAction: true, action: { type: { case: "action", value } } };
  }

  function read({ case: kind, value: query }) {
    demand(!profile.unreadable.includes(kind), `cannot read a ${kind}`, status.UNKNOWN);
    const scope = ["tableId", "isDefaultAction", "actionProfileId", "meterId", "digestId"];
    const isAskedFor = ({ entity: { case: other, value } }) =>
      other === kind && value.type?.case === query.type?.case && scope.every((key) => value[key] === query[key]);
    const found = [...entries.values()].filter(isAskedFor);
    const entityOf = (value) => ({ entity: { case: kind, value } });
    if (kind === "registerEntry") {
      const { registerId } = query;
      const dataAt = (index) => ({
        data: { case: "bitstring", value: cells.get(`${registerId} ${index}`) ?? Buffer.alloc(1) },
      });
      return indexesOf(query).map((index) => entityOf({ registerId, index: { index }, data: dataAt(index) }));
    }
    if (query.type?.case === "multicastGroupEntry") {
      const sessions = read({ case: kind, value: { type: { case: "cloneSessionEntry" } } });
      const groups = sessions.flatMap(({ entity }) => profile.groupsBehind(entity.value.type.value));
      return [...found, ...groups.map((value) => entityOf({ type: { case: query.type.case, value } }))];
    }
    if (found.length > 0) return found;
    if (kind === "digestEntry") return [entityOf(profile.unsetDigest(query.digestId))];
    return query.isDefaultAction ? [entityOf(initialDefault(query.tableId))] : [];
  }

  return { write, read };
}
