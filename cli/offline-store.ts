import { openHome } from "../controller/store/open.ts";
import type { Store } from "../controller/store/store.ts";
import { FleetError } from "../p4/fleet-error.ts";
import { defaultControllerFolder } from "./access.ts";
import { etcdFrom, type StoreFlags } from "./store-flags.ts";

/** Works on a store that no controller is leading. */
export async function withOfflineStore<T>(flags: StoreFlags, work: (store: Store) => Promise<T>): Promise<T> {
  const home = await openHome(flags.data ?? defaultControllerFolder(), await etcdFrom(flags));
  try {
    const store = await home.lead();
    if (!store)
      throw new FleetError(
        "failed_precondition",
        "a controller is leading that store; stop all of its controllers first",
      );
    return await work(store);
  } finally {
    await home.close();
  }
}
