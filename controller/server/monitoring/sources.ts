import type { Fleet } from "../../state/fleet.ts";
import type { Dispatch } from "../agents/dispatch.ts";

/** What monitoring reads. It changes none of it. */
export interface Sources {
  readonly fleet: Fleet;
  readonly dispatch: Pick<Dispatch, "sessionOf">;
}
