import type { Blobs, DataFolder } from "../data-folder.ts";
import type { Steering } from "../fabric/steering.ts";
import type { Settings } from "../options.ts";
import type { Session } from "../p4runtime/session.ts";
import type { Notice } from "../status.ts";
import type { Nf } from "./catalog.ts";

/** What one attempt to bring the switch to an Assignment works with. */
export interface Round {
  readonly settings: Settings;
  readonly folder: DataFolder;
  readonly session: Session;
  /** As they were when the round began. */
  readonly blobs: Blobs;
  readonly steering: Steering;
  readonly nfs: readonly Nf[];
  notify(notice: Notice): void;
  /** Gives a resident an error, until its program or entries change. The switch then needs another round. */
  blame(nf: Nf, part: "program" | "entries", error: string): void;
}
