import type { ServiceImpl } from "@connectrpc/connect";
import type { BackupService } from "../../../proto/gen/p4fleet/v1/backup_pb.ts";
import { backUp } from "../../store/backup.ts";
import type { Store } from "../../store/store.ts";

const PIECE_BYTES = 1 << 20;

export function backupService(store: Store): ServiceImpl<typeof BackupService> {
  return {
    async *backup() {
      const bytes = await backUp(store);
      for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield { piece: bytes.subarray(at, at + PIECE_BYTES) };
    },
  };
}
