import { Code, ConnectError } from "@connectrpc/connect";
import pMap from "p-map";
import { digestOf } from "../../p4/program.ts";
import type { Assignment } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { DataFolder } from "../data-folder.ts";
import { Blocked } from "../status.ts";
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
  const blobs = new Map(folder.blobs);
  async function fetchBlob(digest: string): Promise<void> {
    const { content } = await controller.getBlob({ digest }, { signal, timeoutMs: FETCH_TIMEOUT_MS });
    if (digestOf(content) !== digest) throw new ConnectError(`it sent other bytes for ${digest}`, Code.DataLoss);
    blobs.set(digest, content);
  }
  try {
    const missing = new Set(digestsOf(assignment).filter((digest) => !blobs.has(digest)));
    await pMap(missing, fetchBlob, { concurrency: FETCHES_AT_ONCE });
    await folder.save({ assignment }, blobs);
    return true;
  } catch (error) {
    if (error instanceof ConnectError && error.code === Code.NotFound) return false;
    throw error;
  }
}

/** Why `offered` may not replace `stored`, if it may not. BMv2 does not fence old controllers, so the agent does. */
export function fence(stored: Assignment | undefined, offered: Assignment): Blocked | undefined {
  if (!stored) return undefined;
  if (offered.storeId !== stored.storeId) {
    return new Blocked(
      "ForeignStore",
      `the switch was programmed from store ${stored.storeId}, and the controller has store ${offered.storeId}; ` +
        "point the agent at the right controller, or start it with --overwrite to obey this one",
    );
  }
  if (offered.epoch > stored.epoch || (offered.epoch === stored.epoch && offered.generation >= stored.generation))
    return undefined;
  return new Blocked(
    "StaleAssignment",
    `the controller is behind the agent, which holds generation ${stored.generation} of epoch ${stored.epoch}; ` +
      "if its store was put back from a copy of its files, start the agent with --overwrite",
  );
}
