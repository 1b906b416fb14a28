import { decodeText } from "../base/decode-text.ts";
import { FleetError, invalid } from "../base/fleet-error.ts";
import { MAX_TEXT_BYTES } from "./limits.ts";

/** A text file's content, in whichever encoding and with whichever line ends it was saved. Lines end in \n. */
export function readText(bytes: Uint8Array, file: string): string {
  if (bytes.length > MAX_TEXT_BYTES) {
    throw new FleetError("resource_exhausted", `${file} is over ${MAX_TEXT_BYTES >> 20} MB; split it`);
  }
  const text = decodeText(bytes);
  if (text.includes("\0")) throw invalid(`${file}: this is not a text file; save it as UTF-8`);
  // Files that were joined with cat keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
  const joined = text.replace(/\r\n?/g, "\n").replace(/^\uFEFF+/gm, "");
  return joined.endsWith("\x1a") ? joined.slice(0, -1) : joined;
}
