import type {
  Action,
  Entity,
  FieldMatch,
  MeterConfig,
  PacketReplicationEngineEntry,
  Replica,
  TableAction,
  TableEntry,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { fromBytes, toHex } from "../bytes.ts";

/*
 * Entities as text that can be compared. Switches differ in how they pad numbers and order lists
 * when they are read, and neither shows here.
 */

/** What makes an entity the one it is: two with the same identity cannot both be on a switch. */
export function identityOf({ entity }: Entity): string {
  switch (entity.case) {
    case "tableEntry":
      return keyText(entity.value);
    case "directCounterEntry":
      return `counter of ${entity.value.tableEntry && keyText(entity.value.tableEntry)}`;
    case "actionProfileMember":
      return `member ${entity.value.actionProfileId} ${entity.value.memberId}`;
    case "actionProfileGroup":
      return `group ${entity.value.actionProfileId} ${entity.value.groupId}`;
    case "meterEntry":
      return `meter ${entity.value.meterId} ${entity.value.index?.index ?? 0}`;
    case "counterEntry":
      return `counter ${entity.value.counterId} ${entity.value.index?.index ?? 0}`;
    case "digestEntry":
      return `digest ${entity.value.digestId}`;
    case "registerEntry":
      return `register ${entity.value.registerId} ${entity.value.index?.index ?? "all"}`;
    case "packetReplicationEngineEntry": {
      const { kind, id } = replicationOf(entity.value);
      return `${kind} ${id}`;
    }
    default:
      return String(entity.case);
  }
}

/** Whether the table entry that has this identity leaves out every field of its key. */
export const matchesAll = (identity: string): boolean => identity.endsWith(" ");

/** The rest of an entity: what a MODIFY can change. */
export function contentOf({ entity }: Entity): string {
  switch (entity.case) {
    case "tableEntry": {
      const { action, meterConfig, idleTimeoutNs, metadata } = entity.value;
      const notes = idleTimeoutNs === 0n && metadata.length === 0 ? "" : ` ${idleTimeoutNs} ${toHex(metadata)}`;
      return [tableActionText(action), ratesText(meterConfig) + notes].join(" ");
    }
    case "digestEntry": {
      const { maxTimeoutNs = 0, maxListSize = 0, ackTimeoutNs = 0 } = entity.value.config ?? {};
      return `${maxTimeoutNs} ${maxListSize} ${ackTimeoutNs}`;
    }
    case "actionProfileMember":
      return actionText(entity.value.action);
    case "actionProfileGroup":
      return `${entity.value.members.map(({ memberId, weight }) => `${memberId}*${weight}`).sort()}`;
    case "meterEntry":
      return ratesText(entity.value.config);
    case "registerEntry": {
      const data = entity.value.data?.data;
      return data?.case === "bitstring" ? numberText(data.value) : "";
    }
    case "packetReplicationEngineEntry":
      return `${replicationOf(entity.value)
        .replicas.map((replica) => `${portOf(replica)}/${replica.instance}`)
        .sort()}`;
    default:
      return "";
  }
}

export interface Replication {
  kind: "multicast group" | "clone session";
  id: number;
  replicas: Replica[];
}

export function replicationOf({ type }: PacketReplicationEngineEntry): Replication {
  if (type.case === "cloneSessionEntry")
    return { kind: "clone session", id: type.value.sessionId, replicas: type.value.replicas };
  return { kind: "multicast group", id: type.value?.multicastGroupId ?? 0, replicas: type.value?.replicas ?? [] };
}

export function portOf({ portKind }: Replica): number {
  return portKind.case === "port" ? Number(fromBytes(portKind.value)) : (portKind.value ?? 0);
}

const BYTE_TEXTS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

/** In hex, with no leading zero. */
function numberText(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] ?? 0;
    if (text !== "") text += BYTE_TEXTS[byte];
    else if (byte !== 0) text = byte.toString(16);
  }
  return text;
}

/** Joined and not added up, since that gives one flat string, which takes far less memory. */
const keyText = ({ tableId, match, priority, isDefaultAction }: TableEntry): string =>
  ["table", tableId, isDefaultAction ? "default" : `${priority} ${sorted(match.map(matchText))}`].join(" ");

/** A list is nearly always in order already, and sorting even a short one is slow. */
const sorted = (texts: string[]): string[] =>
  texts.every((text, at) => at === 0 || (texts[at - 1] ?? "") <= text) ? texts : texts.sort();

function matchText({ fieldId, fieldMatchType: match }: FieldMatch): string {
  switch (match.case) {
    case "lpm":
      return `${fieldId}=${numberText(match.value.value)}/${match.value.prefixLen}`;
    case "ternary":
      return `${fieldId}=${numberText(match.value.value)}&${numberText(match.value.mask)}`;
    case "range":
      return `${fieldId}=${numberText(match.value.low)}-${numberText(match.value.high)}`;
    default:
      return `${fieldId}=${match.value ? numberText(match.value.value) : ""}`;
  }
}

function tableActionText(action: TableAction | undefined): string {
  const type = action?.type;
  if (type?.case === "action") return actionText(type.value);
  if (type?.case !== "actionProfileActionSet") return `${type?.case} ${type?.value}`;
  return `${type.value.actionProfileActions.map((each) => `${actionText(each.action)}*${each.weight}`).sort()}`;
}

function actionText(action: Action | undefined): string {
  return `${action?.actionId}(${sorted(action?.params.map(({ paramId, value }) => `${paramId}=${numberText(value)}`) ?? [])})`;
}

function ratesText(config: MeterConfig | undefined): string {
  return config ? `${config.cir} ${config.cburst} ${config.pir} ${config.pburst}` : "";
}
