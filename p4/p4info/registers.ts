import type { P4Info, Register } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { P4DataTypeSpec } from "../../proto/gen/p4/config/v1/p4types_pb.ts";

export interface CellType {
  readonly width: number;
  readonly isSigned: boolean;
}

/** Bounds a chain of `type` declarations, which a damaged P4Info could make endless. */
const MAX_TYPE_DEPTH = 16;

/** The type of a register's cells. Undefined unless each is one number, which a struct or a string is not. */
export function cellTypeOf({ typeInfo }: P4Info, register: Register): CellType | undefined {
  const unsigned = (width: number | undefined): CellType | undefined =>
    width !== undefined && width > 0 ? { width, isSigned: false } : undefined;
  const resolve = (spec: P4DataTypeSpec | undefined, depth: number): CellType | undefined => {
    const type = spec?.typeSpec;
    switch (type?.case) {
      case "bool":
        return unsigned(1);
      case "bitstring": {
        const bits = type.value.typeSpec;
        if (bits.case === "int" && bits.value.bitwidth > 0) return { width: bits.value.bitwidth, isSigned: true };
        return bits.case === "bit" ? unsigned(bits.value.bitwidth) : undefined;
      }
      case "serializableEnum":
        return unsigned(typeInfo?.serializableEnums[type.value.name]?.underlyingType?.bitwidth);
      case "newType": {
        const form = typeInfo?.newTypes[type.value.name]?.representation;
        if (form?.case === "originalType" && depth < MAX_TYPE_DEPTH) return resolve(form.value, depth + 1);
        const translated = form?.case === "translatedType" ? form.value.sdnType : undefined;
        return translated?.case === "sdnBitwidth" ? unsigned(translated.value) : undefined;
      }
      default:
        return undefined;
    }
  };
  return resolve(register.typeSpec, 0);
}
