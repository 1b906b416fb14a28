import { bucketsIn } from "../../p4/fabric/buckets.ts";
import { BUCKETS } from "../../p4/fabric/constants.ts";
import { type NetworkFunction, parseBuckets } from "../../resources/network-function.ts";
import { formatCheckpointAge } from "../../resources/standby.ts";
import { formatTable } from "./table.ts";

const share = (mask: string): string => `${bucketsIn(parseBuckets(mask)).length} of ${BUCKETS} buckets`;

/** Says whether an NF's state is carried, and how far a transfer has got. Empty for an NF with no state. */
export function formatState(nf: NetworkFunction): string {
  const { buckets, transfer, predecessor, written } = nf.status;
  const facts = {
    Carried: whetherCarried(nf),
    Written: written && "yes, a P4Runtime client has connected, and what it writes is kept",
    Flows: buckets && share(buckets),
    Transfer: transfer && `${transfer.stage}, ${share(transfer.buckets)} from ${transfer.donor}`,
    "Old place": predecessor && `kept by ${predecessor} until the move is over`,
  };
  const rows = Object.entries(facts).flatMap(([key, value]) => (value ? [[`${key}:`, value]] : []));
  return rows.length === 0 ? "" : formatTable(rows);
}

/** The replicas that a standby stands in for, with its checkpoint of each. Empty for any other NF. */
export function formatActives({ status }: NetworkFunction): string {
  const rows = (status.standby?.actives ?? []).map(({ name, target, checkpoint = "None", ageMs }) => [
    name,
    target,
    checkpoint,
    ageMs === undefined ? "-" : formatCheckpointAge(ageMs),
  ]);
  return rows.length === 0 ? "" : formatTable([["REPLICA", "TARGET", "CHECKPOINT", "AGE"], ...rows]);
}

function whetherCarried({ spec, status }: NetworkFunction): string | undefined {
  if (status.portable === undefined) return undefined;
  if (spec.carryState === false) return "no, because carryState is false";
  if (status.portable) return "yes";
  const neighbours = spec.allowStateReset ? "a new neighbour clears them" : "it keeps new neighbours out";
  return `no: its agent cannot reach its registers, or they are too large, so ${neighbours}`;
}
