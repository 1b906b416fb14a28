import { createReadStream } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { decodeText } from "../base/decode-text.ts";
import { FleetError, invalid, messageOf } from "../base/fleet-error.ts";
import { MAX_FILE_BYTES, MAX_TEXT_BYTES } from "./limits.ts";

/* A source is a path, an http(s) URL, or `-` for standard input. */

export const STDIN = "-";
const FETCH_TIMEOUT_MS = 30_000;
const CHUNKS = { highWaterMark: 1 << 20 };

export const isUrl = (source: string): boolean => /^https?:\/\//i.test(source);

/** Two letters at least, since `C://` starts a path on Windows. */
const schemeOf = (text: string): string | undefined => /^([a-z][a-z\d+.-]+):\/\//i.exec(text)?.[1]?.toLowerCase();

/** The source that a user means: a file: URL is its path. A URL that cannot be fetched is refused as such. */
export function parseSource(text: string): string {
  const scheme = schemeOf(text);
  if (scheme === undefined) return text;
  if (scheme !== "file" && !isUrl(text)) {
    throw invalid(
      `p4fleet does not fetch ${scheme}:// URLs; download the file and give its path, or give an http(s) URL`,
    );
  }
  if (/^[^/]*\/\/[^/?#]*@/.test(text)) {
    throw invalid("a URL cannot hold a user or a password; download the file and give its path");
  }
  try {
    return scheme === "file" ? fileURLToPath(text) : text;
  } catch {
    throw invalid(`${text.slice(0, 300)} is not the URL of a local file; write file:///PATH, or just the path`);
  }
}

/** The source that a document at `base` means by `name`. A document from the web cannot name local files. */
export function relativeTo(base: string, name: string): string {
  const source = parseSource(name);
  if (isUrl(source)) return source;
  if (isUrl(base)) {
    if (!URL.canParse(name, base)) throw invalid(`${name.slice(0, 300)} is not a URL; correct it`);
    const url = new URL(name, base).href;
    if (isUrl(url)) return url;
    throw invalid(`${base} is on the web, so it cannot name a local file; download it first`);
  }
  // A file that was written on Windows has its backslashes.
  const path = source.replaceAll("\\", "/");
  return isAbsolute(path) ? path : join(dirname(base), path);
}

/** Fails with the code not_found when there is nothing there. */
export async function readSource(written: string): Promise<Uint8Array> {
  const source = parseSource(written);
  try {
    if (source === STDIN) return await collect(process.stdin, "standard input");
    return await (isUrl(source) ? download(source) : collect(createReadStream(source, CHUNKS), source));
  } catch (error) {
    if (error instanceof FleetError) throw error;
    const { code, cause } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR" || code === "ENAMETOOLONG") {
      throw new FleetError("not_found", `there is no file ${source.slice(0, 300)}; check the path`);
    }
    const why = code === "EISDIR" ? "it is a folder" : messageOf(cause ?? error);
    throw new FleetError("invalid_argument", `cannot read ${source}: ${why}`);
  }
}

export async function readIfThere(source: string): Promise<Uint8Array | undefined> {
  return readSource(source).catch((error: unknown) => {
    if (error instanceof FleetError && error.code === "not_found") return undefined;
    throw error;
  });
}

async function download(url: string): Promise<Uint8Array> {
  const response = await fetch(url, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  if (!response.ok) {
    await response.body?.cancel();
    const code = response.status === 404 || response.status === 403 ? "not_found" : "unavailable";
    throw new FleetError(code, `${url} answered ${response.status} ${response.statusText}; check the URL`);
  }
  return collect(response.body ?? [], url);
}

/** Counts as it reads, since a pipe or a download does not say how long it is. */
async function collect(stream: AsyncIterable<Uint8Array> | Iterable<Uint8Array>, name: string): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of stream) {
    length += chunk.length;
    if (length > MAX_FILE_BYTES) {
      throw new FleetError("resource_exhausted", `${name} is over ${MAX_FILE_BYTES >> 20} MB; give a smaller file`);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** A text file's content, in whichever encoding and with whichever line ends it was saved. Lines end in \n. */
export function readText(bytes: Uint8Array, file: string): string {
  if (bytes.length > MAX_TEXT_BYTES) {
    throw new FleetError("resource_exhausted", `${file} is over ${MAX_TEXT_BYTES >> 20} MB; split it`);
  }
  const text = decodeText(bytes, file);
  if (text.includes("\0")) throw invalid(`${file}: this is not a text file; save it as UTF-8`);
  // Files that were joined with cat keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
  const joined = text.replace(/\r\n?/g, "\n").replace(/^\uFEFF+/gm, "");
  return joined.endsWith("\x1a") ? joined.slice(0, -1) : joined;
}
