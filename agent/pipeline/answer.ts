import type { MessageInitShape } from "@bufbuild/protobuf";
import { FleetError } from "../../base/fleet-error.ts";
import { packEntities } from "../../p4/entries/encode.ts";
import { SHIM_BYTES } from "../../p4/fabric/constants.ts";
import type { AnswerRequestSchema } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { lossesOf, readTally, ruleTallies } from "../fabric/tally.ts";
import { readLive } from "../tables/counters.ts";
import { holds } from "./layout.ts";
import type { Pipeline } from "./pipeline.ts";
import type { Round } from "./round.ts";

export type Answer = Omit<MessageInitShape<typeof AnswerRequestSchema>, "id" | "$typeName">;

/** The tallies, and the live entities of the resident `uid` unless that is empty. */
export async function answer(round: Round, pipeline: Pipeline | undefined, uid: string): Promise<Answer> {
  const { session, folder, steering, settings } = round;
  const loaded = steering.residents.filter((resident) => holds(pipeline?.layout, resident));
  const mirror = loaded.some((resident) => resident.uid === uid) ? pipeline?.residents.get(uid) : undefined;
  if (uid && !mirror) throw new FleetError("not_found", `the NF is not loaded on ${settings.name}`);
  const entities = mirror && packEntities(await readLive(session, mirror.section, pipeline?.fabric ? SHIM_BYTES : 0));
  if (!pipeline?.fabric) return { entities };

  const { tallies } = folder.state.numbering;
  const tally = await readTally(
    session,
    tallies,
    loaded.map(({ slot }) => slot),
  );
  return { entities, rules: ruleTallies(tally, tallies, steering.rules), losses: lossesOf(tally, loaded) };
}
