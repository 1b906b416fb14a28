/* How resources, programs and credentials are laid out as a store's records. */

/** A resource's key is this prefix and its `keyOf`. */
export const RESOURCES = "resource/";
/** Parts of large configs, as pages.ts has them. */
export const PAGES = "page/";
export const PROGRAMS = "program/";
export const CREDENTIALS = "credential/";
/** Audit lines that may not be in the audit log yet. */
export const AUDITS = "audit/";
export const CERTIFICATE = "certificate";

const decoder = new TextDecoder();

export const encodeJson = (value: unknown): Uint8Array => Buffer.from(JSON.stringify(value));

export const decodeUtf8 = (bytes: Uint8Array): string => decoder.decode(bytes);

export function decodeJson<T>(bytes: Uint8Array): T {
  return JSON.parse(decodeUtf8(bytes));
}

/** The records under a prefix, by the rest of their key. */
export function under(records: ReadonlyMap<string, Uint8Array>, prefix: string): Map<string, Uint8Array> {
  return new Map(
    [...records].flatMap(([key, value]) => (key.startsWith(prefix) ? [[key.slice(prefix.length), value]] : [])),
  );
}

/** The digests that some JSON names. A program is kept for as long as any resource names it. */
export function digestsIn(json: string): string[] {
  const digests = new Set(json.match(/sha256:[0-9a-f]{64}/g));
  // Each digest is copied, because V8 would keep the text of the whole record for as long as a piece of it is kept.
  return [...digests].map((digest) => Buffer.from(digest).toString());
}
