import type { MessageInitShape } from "@bufbuild/protobuf";
import type { WatchResponseSchema } from "../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { type Reference, referenceTo } from "../../../resources/resource.ts";
import type { WatchCache } from "../../store/watch-cache.ts";
import { Mailbox } from "../mailbox.ts";
import type { Selection } from "./selection.ts";

/** A watcher that stops reading holds about this much text, however large the fleet is. */
const PAGE_CHARACTERS = 64 << 10;
const DELETION_CHARACTERS = 100;

type Page = MessageInitShape<typeof WatchResponseSchema>;

interface Update {
  readonly resource: AnyResource;
  readonly isGone?: boolean;
  /** Whether the watcher has been shown a version of the resource. */
  readonly isKnown?: boolean;
}

/** The selected resources, and then each change to them. A slow reader skips to the latest state. */
export async function* watch(
  watchCache: WatchCache,
  selection: Selection,
  signal: AbortSignal,
  { withoutEntries = false } = {},
): AsyncGenerator<Page> {
  const shown = (resource: AnyResource): AnyResource =>
    withoutEntries && resource.kind === "NetworkFunctionConfig" ? { ...resource, spec: {} } : resource;
  const mailbox = new Mailbox<Update>();
  const stop = watchCache.watch((changes) => {
    for (const { key, before, after } of changes) {
      const [past, present] = [selection.pick(before), selection.pick(after)];
      const resource = present ?? past;
      if (!resource) continue;
      const isKnown = mailbox.unread(key)?.isKnown ?? past !== undefined;
      // A resource that came and went unseen is dropped, or a stalled watcher's mailbox would grow without bound.
      if (present || isKnown) mailbox.put(key, { resource: shown(resource), isGone: !present, isKnown });
      else mailbox.withdraw(key);
    }
  });
  try {
    yield* pagesOf(
      selection.in(watchCache).map((resource) => ({ resource: shown(resource) })),
      watchCache.revision,
    );
    for await (const updates of mailbox.read(signal)) yield* pagesOf(updates, watchCache.revision);
  } finally {
    stop();
  }
}

/** Cuts updates into pages. Each is serialized only when it is asked for, so until then watchers share its resources. */
function* pagesOf(updates: readonly Update[], revision: number): Generator<Page> {
  let at = 0;
  do {
    const [resources, deleted]: [string[], Reference[]] = [[], []];
    for (let size = 0, next = updates[at]; next && size < PAGE_CHARACTERS; next = updates[++at]) {
      if (next.isGone) deleted.push(referenceTo(next.resource));
      else resources.push(JSON.stringify(next.resource));
      size += next.isGone ? DELETION_CHARACTERS : (resources.at(-1)?.length ?? 0);
    }
    yield { resources, deleted, revision: BigInt(revision), more: at < updates.length };
  } while (at < updates.length);
}
