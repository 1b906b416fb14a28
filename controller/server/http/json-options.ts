import { FleetError } from "../../../base/fleet-error.ts";
import { checkJsonLimits } from "../../../base/json-limits.ts";
import { toConnectError } from "../../../client/errors.ts";

const decoder = new TextDecoder();

/** How Connect is to read a request's JSON. Its decoder is the one place that sees the text, inflated and not yet parsed. */
export const JSON_OPTIONS = {
  ignoreUnknownFields: true,
  textDecoder: {
    decode(bytes: Uint8Array): string {
      const text = decoder.decode(bytes);
      try {
        checkJsonLimits(text);
      } catch (error) {
        throw error instanceof FleetError ? toConnectError(error) : error;
      }
      return text;
    },
  },
};
