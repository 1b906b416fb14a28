import { FleetError, invalid, messageOf, within } from "../../../base/fleet-error.ts";
import { checkJsonLimits, MAX_TEXT_BYTES } from "../../../base/json-limits.ts";
import type { Steps } from "../../../base/slices.ts";

/** A request with one resource that is shorter than this is never paused. */
const LONG_TEXT = 64 << 10;

/** Parses JSON that has come over the API, and that is held to the limits on a file. */
export function parseJson(text: string): unknown {
  checkLimits(text, 0);
  return parse(text);
}

/** The same for the resources of one request, which count as one file. A refusal's path is the resource's index. */
export function* parseResources(texts: readonly string[]): Steps<unknown[]> {
  const parsed: unknown[] = [];
  let values = 0;
  for (const [at, text] of texts.entries()) {
    if (at > 0) yield;
    values = within([at], () => checkLimits(text, values));
    if (text.length > LONG_TEXT) yield;
    parsed.push(within([at], () => parse(text)));
    if (text.length > LONG_TEXT) yield;
  }
  return parsed;
}

function checkLimits(text: string, earlierValues: number): number {
  if (Buffer.byteLength(text) <= MAX_TEXT_BYTES) return checkJsonLimits(text, earlierValues);
  throw new FleetError("resource_exhausted", `this is over ${MAX_TEXT_BYTES >> 20} MB; split it`);
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`a resource must be JSON (${messageOf(error)})`);
  }
}
