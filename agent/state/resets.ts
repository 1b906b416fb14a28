import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { DataFolder } from "../data-folder.ts";
import type { Notice, Status } from "../status.ts";

/** An NF's owner must hear of lost state even if the agent dies first, so these notices are stored until they are taken. */
export interface Resets {
  /** With no `names`, all of its registers were cleared. */
  report(resident: Resident, why: string, names?: readonly string[]): Promise<void>;
  /** Tells of any other loss of state. */
  raise(uid: string, message: string): Promise<void>;
  /** Says that the controller has taken these notices. */
  delivered(notices: readonly Notice[]): void;
}

/** While the controller is away, older ones give way. */
const MAX_STORED = 100;

export function createResets(folder: DataFolder, status: Status): Resets {
  const noticeOf = (reset: { uid: string; message: string }): Notice => ({
    ...reset,
    warning: true,
    reason: "StateReset",
  });
  let owed = (folder.state.resets ?? []).map(noticeOf);
  const save = (): Promise<void> => folder.save({ resets: owed.map(({ uid, message }) => ({ uid, message })) });
  for (const notice of owed) status.notify(notice);
  async function raise(uid: string, message: string): Promise<void> {
    const notice = noticeOf({ uid, message });
    owed = [...owed, notice].slice(-MAX_STORED);
    status.notify(notice);
    await save();
  }
  return {
    raise,
    report({ uid, name }, why, names) {
      const what = names
        ? `${name} lost ${names.join(", ")}, and kept any other registers`
        : `the registers of ${name} were cleared`;
      return raise(uid, `${what}, because ${why}`);
    },
    delivered(notices) {
      if (!owed.some((notice) => notices.includes(notice))) return;
      owed = owed.filter((notice) => !notices.includes(notice));
      // If this fails, a restarted agent says them again, which does no harm.
      save().catch(() => {});
    },
  };
}
