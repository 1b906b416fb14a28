import { FleetError } from "../base/fleet-error.ts";
import { defaultControllerFolder } from "../client/find-access.ts";
import { openBackend } from "../controller/store/open.ts";
import type { Store } from "../controller/store/store.ts";
import { etcdFrom, type StoreFlags } from "./store-flags.ts";

/** Works on a store that no controller is leading. */
export async function withOfflineStore<T>(flags: StoreFlags, work: (store: Store) => Promise<T>): Promise<T> {
  const backend = await openBackend(flags.data ?? defaultControllerFolder(), await etcdFrom(flags));
  try {
    const store = await backend.lead();
    if (!store)
      throw new FleetError(
        "failed_precondition",
        "a controller is leading that store; stop all of its controllers first",
      );
    return await work(store);
  } finally {
    await backend.close();
  }
}
