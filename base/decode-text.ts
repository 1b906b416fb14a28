import { invalid } from "./fleet-error.ts";

/** Decodes a text file: as UTF-16 if its byte-order mark says so, and otherwise as UTF-8. */
export function decodeText(bytes: Uint8Array, name = "this file"): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString("hex");
  const text = new TextDecoder({ fffe: "utf-16le", feff: "utf-16be" }[mark] ?? "utf-8").decode(bytes);
  if (/^\0?([\t-~]\0){4}/.test(text)) throw invalid(`${name} is UTF-16 with no byte-order mark; save it as UTF-8`);
  return text;
}
