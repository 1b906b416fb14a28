import { parseBmv2Json } from "../json/parse.ts";
import type { Bmv2Json } from "../json/schema.ts";

const checked = new WeakMap<Uint8Array, string>();

/**
 * `parseBmv2Json` for bytes that never change and are read at every link. The schema is checked the first time
 * only, since that is on the way to every new NF's first packet. Each caller gets its own copy to change.
 */
export function readOnce(bytes: Uint8Array): Bmv2Json {
  const text = checked.get(bytes);
  if (text !== undefined) return JSON.parse(text);
  const json = parseBmv2Json(bytes);
  checked.set(bytes, JSON.stringify(json));
  return json;
}
