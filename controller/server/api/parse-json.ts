import { FleetError, invalid, messageOf } from "../../../base/fleet-error.ts";
import { checkJsonLimits, MAX_TEXT_BYTES } from "../../../base/json-limits.ts";

/** Makes a parser for the JSON texts of one request, which together are held to the limits on one file. */
export function createJsonParser(): (text: string) => unknown {
  let values = 0;
  return (text) => {
    if (Buffer.byteLength(text) > MAX_TEXT_BYTES)
      throw new FleetError("resource_exhausted", `this is over ${MAX_TEXT_BYTES >> 20} MB; split it`);
    values = checkJsonLimits(text, values);
    try {
      return JSON.parse(text);
    } catch (error) {
      throw invalid(`a resource must be JSON (${messageOf(error)})`);
    }
  };
}
