import { existsSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import type { Command } from "commander";
import { FleetError, invalid, messageOf } from "../../base/fleet-error.ts";
import { findAccess } from "../../client/find-access.ts";
import { clientOf } from "../../client/rpc.ts";
import { backUp, readBackup } from "../../controller/store/backup.ts";
import { lmdbFolder } from "../../controller/store/open.ts";
import { RESOURCES } from "../../controller/store/records.ts";
import { BackupService } from "../../proto/gen/p4fleet/v1/backup_pb.ts";
import { type ClientFlags, withConfigFlag } from "../flags.ts";
import { type StoreFlags, withOfflineStore, withStoreFlags } from "../store-flags.ts";

export function define(command: Command): void {
  withStoreFlags(withConfigFlag(command))
    .description(
      "save the whole store to a file: from the running controller, or from a stopped one's --data or --store",
    )
    .argument("<file>", "where to write it; it holds the controller's TLS key, so only you can read it")
    .addHelpText("after", "\nExample:\n  p4fleet backup fleet.jsonl.gz")
    .action(async (file: string, flags: ClientFlags & StoreFlags) => {
      const bytes = await (flags.data || flags.store ? fromStore(flags) : fromController(flags));
      const { records, revision } = await readBackup(bytes, file);
      if (flags.store && records.size === 0)
        throw new FleetError("not_found", `there is no store in etcd under ${flags.store.prefix}; check --store`);
      await save(file, bytes);
      const count = [...records.keys()].filter((key) => key.startsWith(RESOURCES)).length;
      console.log(`saved ${count} resources, at revision ${revision}, to ${file}`);
    });
}

async function fromStore(flags: StoreFlags): Promise<Uint8Array> {
  if (flags.data && !flags.store && !existsSync(lmdbFolder(flags.data))) {
    throw new FleetError("not_found", `there is no store in ${flags.data}; name a controller's data folder`);
  }
  return withOfflineStore(flags, backUp);
}

async function fromController({ config }: ClientFlags): Promise<Uint8Array> {
  const pieces: Uint8Array[] = [];
  for await (const { piece } of clientOf(BackupService, findAccess(config, "admin.json")).backup({}))
    pieces.push(piece);
  return Buffer.concat(pieces);
}

/** An earlier backup of that name stays until the new one is whole. */
async function save(file: string, bytes: Uint8Array): Promise<void> {
  const draft = `${file}.${process.pid}.new`;
  try {
    await writeFile(draft, bytes, { mode: 0o600, flag: "wx", flush: true });
    await rename(draft, file);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw invalid(`cannot write ${file} (${messageOf(error)}); name another file`);
  }
}
