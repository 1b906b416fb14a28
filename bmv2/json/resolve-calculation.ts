import { invalid } from "../../base/fleet-error.ts";
import { groupBy } from "../../base/group-by.ts";
import { lookUp, must } from "./names.ts";
import type { Calculation, HashAlgorithm, Value } from "./program.ts";
import { fieldOf, type Headers, placeOf } from "./resolve-headers.ts";
import type { Operand } from "./schema.ts";
import { noteRisk, type Scope } from "./scope.ts";
import { constant, lowBits, MAX_WIDTH, parseHex, unsigned } from "./values.ts";

/** P4Runtime cannot configure the custom CRCs, and they start as the standard ones. */
const ALGORITHMS = new Map<string, { algorithm: HashAlgorithm; width: number }>([
  ["crc16", { algorithm: "crc16", width: 16 }],
  ["crc16_custom", { algorithm: "crc16", width: 16 }],
  ["crc32", { algorithm: "crc32", width: 32 }],
  ["crc32_custom", { algorithm: "crc32", width: 32 }],
  ["crcCCITT", { algorithm: "crcCCITT", width: 16 }],
  ["csum16", { algorithm: "csum16", width: 16 }],
  ["cksum16", { algorithm: "csum16", width: 16 }],
  ["xor16", { algorithm: "xor16", width: 16 }],
  ["xor32", { algorithm: "xor32", width: 32 }],
  ["identity", { algorithm: "identity", width: 64 }],
]);

/** The hash of `input`, as a value. */
export function resolveCalculation(
  headers: Headers & Pick<Scope, "place" | "crashRisks">,
  algo: string,
  input: readonly Operand[],
): Value {
  const { algorithm, width } = lookUp("BMv2 hash algorithm", ALGORITHMS, algo);
  const parts: Calculation["parts"] = [];
  for (const operand of input) {
    if (operand.type === "header" && !endsOnByte(parts))
      noteRisk(headers, "can hash a whole header from within a byte");
    parts.push(...partsOf(headers, operand));
  }
  const bits = parts.reduce((sum, part) => sum + widthOf(part), 0);
  must(bits <= MAX_WIDTH, `it hashes more than ${MAX_WIDTH} bits`);
  const withPayload = input.some(({ type }) => type === "payload");
  const resultWidth = algorithm === "identity" && !withPayload ? Math.min(width, 8 * Math.ceil(bits / 8)) : width;
  return { kind: "hash", calculation: { algorithm, parts, withPayload }, ...unsigned(resultWidth) };
}

type Part = Calculation["parts"][number];

const widthOf = (part: Part): number => ("field" in part ? part.field.type.width : part.width);

/** Whether some parts make whole bytes, whichever of their headers are valid. Constants and metadata are always there. */
function endsOnByte(parts: readonly Part[]): boolean {
  const byHeader = groupBy(parts, (part) => {
    const header = "field" in part ? part.field.header.kind === "header" && part.field.header.header : part.header;
    return header && !header.metadata ? header : undefined;
  });
  return [...byHeader.values()].every((some) => some.reduce((sum, part) => sum + widthOf(part), 0) % 8 === 0);
}

function partsOf(headers: Headers, operand: Operand): Calculation["parts"] {
  switch (operand.type) {
    case "payload":
      return [];
    case "field": {
      const value = headers.value(operand.value);
      if (value.kind === "field") return [{ field: value.field }];
      return [{ value, width: 1, header: headers.headers.get(operand.value[0]) }];
    }
    case "header": {
      const header = placeOf(headers.headers.get(operand.value));
      return header.shape.fields.map((_, position) => ({ field: fieldOf(header, position) }));
    }
    case "hexstr": {
      const width = operand.bitwidth ?? 0;
      const spareBytes = Math.ceil((operand.value.length - 2) / 2) - Math.ceil(width / 8);
      must(!operand.value.startsWith("-") && spareBytes >= 0, `${operand.value} does not fill its ${width} bits`);
      return [{ value: lowBits(constant(parseHex(operand.value) >> BigInt(8 * spareBytes)), width), width }];
    }
    default:
      throw invalid(`it cannot hash an operand of type ${operand.type}`);
  }
}
