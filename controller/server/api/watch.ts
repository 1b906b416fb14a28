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

interface News {
  readonly resource: AnyResource;
  readonly isGone?: boolean;
  /** Whether the watcher has been shown a version of it. */
  readonly isKnown?: boolean;
}

/** The selected resources, and then each change to them. A slow reader skips to the latest state. */
export async function* watch(watchCache: WatchCache, selection: Selection, signal: AbortSignal): AsyncGenerator<Page> {
  const mailbox = new Mailbox<News>();
  const stop = watchCache.watch((changes) => {
    for (const { key, before, after } of changes) {
      const [past, present] = [selection.pick(before), selection.pick(after)];
      const resource = present ?? past;
      if (!resource) continue;
      const isKnown = mailbox.unread(key)?.isKnown ?? past !== undefined;
      // What came and went unseen is dropped, or a stalled watcher would be owed every name there ever was.
      if (present || isKnown) mailbox.put(key, { resource, isGone: !present, isKnown });
      else mailbox.withdraw(key);
    }
  });
  try {
    yield* pagesOf(
      selection.in(watchCache).map((resource) => ({ resource })),
      watchCache.revision,
    );
    for await (const news of mailbox.read(signal)) yield* pagesOf(news, watchCache.revision);
  } finally {
    stop();
  }
}

/** A page is written out only when it is asked for. Until then, all watchers share its resources. */
function* pagesOf(news: readonly News[], revision: number): Generator<Page> {
  let at = 0;
  do {
    const [resources, deleted]: [string[], Reference[]] = [[], []];
    for (let size = 0, next = news[at]; next && size < PAGE_CHARACTERS; next = news[++at]) {
      if (next.isGone) deleted.push(referenceTo(next.resource));
      else resources.push(JSON.stringify(next.resource));
      size += next.isGone ? DELETION_CHARACTERS : (resources.at(-1)?.length ?? 0);
    }
    yield { resources, deleted, revision: BigInt(revision), more: at < news.length };
  } while (at < news.length);
}
