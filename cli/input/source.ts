import { readFile } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { FleetError, messageOf } from "../../p4/fleet-error.ts";

/* A source is a path, an http(s) URL, or `-` for standard input. */

export const STDIN = "-";
const MOST_BYTES = 200 << 20;
const FETCH_TIMEOUT_MS = 30_000;

export const isUrl = (source: string): boolean => /^https?:\/\//i.test(source);

/** The source that a document at `base` means by `name`. A document from the web cannot name local files. */
export function relativeTo(base: string, name: string): string {
  if (isUrl(name)) return name;
  if (isUrl(base)) return new URL(name.replace(/^file:/i, ""), base).href;
  if (/^file:\/\/\//i.test(name)) return fileURLToPath(name);
  return isAbsolute(name) ? name : join(dirname(base), name);
}

/** Fails with the code not_found when there is nothing there. */
export async function readSource(source: string): Promise<Uint8Array> {
  if (source === STDIN) return buffer(process.stdin);
  try {
    return await (isUrl(source) ? download(source) : readFile(source));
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
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of response.body ?? []) {
    length += chunk.length;
    if (length > MOST_BYTES)
      throw new FleetError("resource_exhausted", `${url} is over ${MOST_BYTES >> 20} MB; check the URL`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
