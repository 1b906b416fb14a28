import { Code, ConnectError } from "@connectrpc/connect";
import { digestOf } from "../../p4/program.ts";
import type { Assignment } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Blobs, DataFolder } from "../data-folder.ts";
import { digestsOf } from "../stored-state.ts";
import type { Controller } from "./client.ts";

const FETCHES_AT_ONCE = 4;
const FETCH_TIMEOUT_MS = 120_000;

/** Fetches what an Assignment names, and stores it all. False if a newer Assignment has overtaken it. */
export async function accept(
  assignment: Assignment,
  controller: Controller,
  folder: DataFolder,
  signal: AbortSignal,
): Promise<boolean> {
  try {
    await folder.save({ assignment }, await fetchBlobs(digestsOf(assignment), folder.blobs, controller, signal));
    return true;
  } catch (error) {
    if (error instanceof ConnectError && error.code === Code.NotFound) return false;
    throw error;
  }
}

async function fetchBlobs(
  digests: string[],
  stored: Blobs,
  controller: Controller,
  signal: AbortSignal,
): Promise<Blobs> {
  const blobs = new Map(stored);
  const missing = new Set(digests.filter((digest) => !blobs.has(digest))).values();
  async function fetchSome(): Promise<void> {
    for (const digest of missing) {
      const { content } = await controller.getBlob({ digest }, { signal, timeoutMs: FETCH_TIMEOUT_MS });
      if (digestOf(content) !== digest) throw new ConnectError(`it sent other bytes for ${digest}`, Code.DataLoss);
      blobs.set(digest, content);
    }
  }
  await Promise.all(Array.from({ length: FETCHES_AT_ONCE }, fetchSome));
  return blobs;
}
