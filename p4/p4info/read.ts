import { create, equals, fromBinary, fromJson, type JsonValue } from "@bufbuild/protobuf";
import { fromText } from "@bufbuild/protobuf/txtpb";
import { decodeText } from "../../base/decode-text.ts";
import { invalid, messageOf } from "../../base/fleet-error.ts";
import { type P4Info, P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { dropUnknownFields } from "./drop-unknown-fields.ts";
import { TNA_EXTERNS, withStandardExterns } from "./tna-externs.ts";

const REMEDY = "use the file that p4c writes with --p4runtime-files";

/** Reads a P4Info as protobuf text, JSON or binary. Its content decides, since its names vary. */
export function readP4Info(bytes: Uint8Array): P4Info {
  let p4info: P4Info;
  try {
    p4info = parse(bytes);
  } catch (error) {
    throw invalid(`this is not a P4Info (${messageOf(error)}); ${REMEDY}`);
  }
  if (equals(P4InfoSchema, p4info, create(P4InfoSchema))) throw invalid(`this holds no P4Info; ${REMEDY}`);
  return withStandardExterns(p4info);
}

function parse(bytes: Uint8Array): P4Info {
  const [text, registry] = [decodeText(bytes), TNA_EXTERNS];
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what tells binary from text
  if (/[\x00-\x08\x0e-\x1f]/.test(text)) return fromBinary(P4InfoSchema, bytes);
  if (!text.trimStart().startsWith("{"))
    return fromText(P4InfoSchema, dropUnknownFields(P4InfoSchema, text, registry), { registry });
  // An Any in JSON cannot be read without its vendor's schema.
  const isForeign = (type: unknown): boolean =>
    type !== undefined && !registry.getMessage(String(type).replace(/.*\//, ""));
  const json: JsonValue = JSON.parse(text, (_key, value) => (isForeign(value?.["@type"]) ? undefined : value));
  return fromJson(P4InfoSchema, json, { ignoreUnknownFields: true, registry });
}
