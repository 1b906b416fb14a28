import { FleetError } from "../base/fleet-error.ts";

/** Why the agent may not or cannot program a switch that answers. It becomes the target's health. */
export class Blocked extends FleetError {
  constructor(
    /** One word, such as ForeignPipeline. */
    readonly reason: string,
    message: string,
  ) {
    super("failed_precondition", message);
  }
}
