import { toJson } from "@bufbuild/protobuf";
import type { AgentOptions } from "../../agent/agent.ts";
import { availableSwitchKinds, type SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { type Entity, EntitySchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { codesOf } from "../support/client-entities.ts";
import { chain, hex, type resident, testProgram } from "./assignments.ts";
import { isReady, startRig } from "./rig.ts";

export const [MATCHING, STATEFUL, COPYING] = ["matching", "stateful", "copying"].map(testProgram);

export const TARGETS = availableSwitchKinds().flatMap((kind) => ["shared", "dedicated"].map((mode) => [mode, kind]));

/** Entities in a form that does not depend on their order, or on the class of their bytes. */
export const asText = (entities: Entity[]): string[] =>
  entities.map((each) => JSON.stringify(toJson(EntitySchema, each))).sort();

type Resident = ReturnType<typeof resident>;

/** An agent whose first resident has a client, and is on the way from port 1 to port 2. */
export async function startClientRig(
  kind: SwitchKind,
  mode: AgentOptions["mode"],
  first: Resident,
  options: Partial<AgentOptions> = {},
) {
  const rig = await startRig(kind, { mode, ...options });
  const { uid } = first;
  const assign = (own: Resident, ...others: Resident[]) =>
    rig.controller.assign(
      mode === "shared" ? { ...chain([own], 1), residents: [own, ...others] } : { residents: [own] },
    );
  await assign(first);
  const noticed = (wanted: string) => () =>
    rig.controller.notices().flatMap(({ reason, message }) => (reason === wanted ? message : []));
  return {
    ...rig,
    assign,
    life: () => rig.entities().life(uid),
    write: async (...updates) => codesOf(await rig.entities().write(uid, updates.flat())),
    read: (...queries: Entity[]) => rig.entities().read(uid, queries),
    drift: noticed("Drift"),
    resets: noticed("StateReset"),
    /** A restarted agent reads the switch, and tells of any difference from what it wants. */
    async restart() {
      await rig.startAgent({ mode, ...options });
      await rig.controller.until(isReady);
    },
    /** What a table of matching.p4 answers. */
    async verdict(table: string, { nibble = 0, small = 0 } = {}): Promise<number> {
      const choice = ["exacts", "prefixes", "patterns", "fixed", "profiled", "selected", "policed"].indexOf(table);
      const query = hex("00".repeat(60));
      query.writeUInt8(choice);
      query.writeUInt16BE((nibble << 12) | small, 2);
      const [{ frame }] = await rig.pass([query]);
      return frame[1];
    },
  };
}
