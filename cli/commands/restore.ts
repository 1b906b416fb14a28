import type { Command } from "commander";
import { readBackup, restore } from "../../controller/store/backup.ts";
import { readNamed } from "../flags.ts";
import { type StoreFlags, withOfflineStore, withStoreFlags } from "../store-flags.ts";

export function define(command: Command): void {
  withStoreFlags(command)
    .description("fill a store, of either sort, from a backup; its controllers must be stopped")
    .argument("<file>", "from p4fleet backup")
    .option("--overwrite", "replace the resources that the store holds")
    .addHelpText("after", "\nExample:\n  p4fleet restore fleet.jsonl.gz --store etcd://127.0.0.1:2379")
    .action(async (file: string, flags: StoreFlags & { overwrite?: true }) => {
      const backup = await readBackup(await readNamed(file), file);
      await withOfflineStore(flags, (store) => restore(store, backup, flags.overwrite ?? false, Date.now()));
      console.log(`restored revision ${backup.revision} from ${file}`);
    });
}
