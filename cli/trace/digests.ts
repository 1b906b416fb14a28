import type { TraceEvent } from "../../bmv2/switch/datapath/surroundings.ts";
import { aliasOf } from "../../p4/p4info/lookup.ts";
import type { Occupant } from "./stand-in.ts";
import type { Step } from "./steps.ts";
import { ownObject } from "./tables.ts";

/** A digest under the program's own names. A field that has no name goes by its position. */
export function digestStep(occupant: Occupant, { list, values }: TraceEvent & { kind: "digest" }): Step | undefined {
  const { digests, typeInfo } = occupant.p4info;
  const info = ownObject(occupant, digests, list.name);
  const type = info?.typeSpec?.typeSpec;
  const members = type?.case === "struct" ? typeInfo?.structs[type.value.name]?.members : undefined;
  const fields = Object.fromEntries(values.map((value, at) => [members?.[at]?.name ?? `${at}`, `${value}`]));
  return info && { kind: "digest", name: aliasOf(info), fields };
}
