import { create, fromJson, toJson } from "@bufbuild/protobuf";
import { FleetError } from "../../../base/fleet-error.ts";
import { parseBmv2Json } from "../../../bmv2/json/parse.ts";
import { crashRisks, validatePipeline } from "../../../bmv2/json/validate.ts";
import { loadPipeline } from "../../../bmv2/switch/p4runtime/pipeline.ts";
import { StatusError } from "../../../bmv2/switch/p4runtime/protocol.ts";
import { builtinProgram, fabricProgram } from "../../../p4/builtins.ts";
import { idOf } from "../../../p4/p4info/lookup.ts";
import type { Program } from "../../../p4/program.ts";
import { MatchField_MatchType as MatchType, P4InfoSchema } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import { Update_Type as Change, EntitySchema } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { UDP_FRAME } from "../switch/linked-chain.ts";
import { bytes, createInbox, startRig, testProgram } from "../switch/rig.ts";
import { seeded } from "../switch/seeded.ts";
import { mutate, mutateArgument } from "./mutate.ts";

const FRAMES = 40;
/** How long BMv2 gets for frames that it may never send. Nothing is asserted about them. */
const TIMEOUT_MS = 100;
const READS = ["tableEntry", "counterEntry", "meterEntry", "actionProfileMember", "actionProfileGroup"];
const [LAST_FRAME, WIRE] = [Buffer.from("the last frame"), builtinProgram("builtin:wire")];

const originals = Object.entries({
  ...Object.fromEntries(
    ["parsing", "arithmetic", "hashing", "matching", "stateful", "copying"].map((name) => [name, testProgram(name)]),
  ),
  firewall: builtinProgram("builtin:firewall"),
  fabric: fabricProgram(),
});

/** One of our programs with a few random changes, and frames and entries to try it with. Undefined if it is refused. */
export function acceptedMutant(seed: number) {
  const random = seeded(seed);
  const [name, original] = random.pick(originals);
  const json = JSON.parse(original.deviceConfig.toString());
  const info = toJson(P4InfoSchema, original.p4info);
  const changes = random.below(8)
    ? Array.from({ length: 1 + random.below(3) }, () => mutate(random.below(6) ? json : info, random))
    : [mutateArgument(json, random)];
  const p4info = readInfo(info);
  try {
    const parsed = parseBmv2Json(Buffer.from(JSON.stringify(json)));
    if (!p4info) return undefined;
    validatePipeline(parsed, p4info);
    if (crashRisks(parsed).length > 0) return undefined;
    const frames = Array.from({ length: FRAMES }, () =>
      random.below(6) ? random.bytes(1 + random.below(60)) : bytes(UDP_FRAME),
    );
    const program = { p4info, deviceConfig: Buffer.from(JSON.stringify(parsed)) };
    return {
      what: `seed ${seed}, ${name}: ${changes.join("; ")}`,
      program,
      frames,
      entries: entriesFor(program, random),
    };
  } catch (error) {
    if (error instanceof FleetError) return undefined;
    throw new Error(`seed ${seed}, ${name}: ${changes.join("; ")}`, { cause: error });
  }
}

type Mutant = NonNullable<ReturnType<typeof acceptedMutant>>;

function readInfo(json) {
  try {
    return fromJson(P4InfoSchema, json);
  } catch {
    return undefined;
  }
}

/** A few entries for each table, with small keys that random frames will hit. */
function entriesFor({ p4info }: Program, random) {
  const small = () => Uint8Array.of(random.below(2));
  const entities = p4info.tables.flatMap((table) =>
    table.actionRefs.flatMap(({ id }, at) => {
      const { params } = p4info.actions.find((action) => idOf(action) === id);
      const action = { actionId: id, params: params.map((param) => ({ paramId: param.id, value: small() })) };
      const exact = table.matchFields.filter(({ match }) => match.value === MatchType.EXACT);
      const match = exact.map((field) => ({
        fieldId: field.id,
        fieldMatchType: { case: "exact", value: { value: small() } },
      }));
      const priority = table.matchFields.some((field) => field.match.value > MatchType.LPM) ? at + 1 : 0;
      const member = { actionProfileId: table.implementationId, memberId: at + 1, action };
      const type = table.implementationId
        ? { case: "actionProfileMemberId", value: at + 1 }
        : { case: "action", value: action };
      return [
        ...(table.implementationId ? [{ case: "actionProfileMember", value: member }] : []),
        { case: "tableEntry", value: { tableId: idOf(table), match, priority, action: { type } } },
      ];
    }),
  );
  const replicas = [{ portKind: { case: "egressPort", value: 3 }, instance: 1 }];
  const replication = [
    { case: "multicastGroupEntry", value: { multicastGroupId: 1, replicas } },
    { case: "cloneSessionEntry", value: { sessionId: 1, replicas } },
  ].map((type) => ({ case: "packetReplicationEngineEntry", value: { type } }));
  const digests = p4info.digests.map((digest) => ({ case: "digestEntry", value: { digestId: idOf(digest) } }));
  return [...entities, ...replication, ...digests].map((entity) => create(EntitySchema, { entity }));
}

/** The frames that the embedded engine sends, or undefined if one loops or grows, which no validator can rule out. */
export function runEmbedded({ program, entries, frames }: Mutant): string[] | undefined {
  const sent = [];
  let faulted = false;
  const pipeline = loadPipeline(program, {
    transmit: (port, frame) => port !== 510 && sent.push(`${port}: ${Buffer.from(frame).toString("hex")}`),
    fault: () => {
      faulted = true;
    },
  });
  for (const entity of entries) {
    try {
      pipeline.write(Change.INSERT, entity);
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
    }
  }
  for (const frame of frames) if (!faulted) pipeline.engine.process(1, frame);
  pipeline.close();
  return faulted ? undefined : sent.sort();
}

/** A real switch that takes one mutant after another. */
export async function startVictim() {
  const sent = createInbox<string>();
  const last = createInbox();
  const rig = await startRig("bmv2", (port, frame) => {
    if (LAST_FRAME.equals(frame)) last.put(port);
    else sent.put(`${port}: ${Buffer.from(frame).toString("hex")}`);
  });
  return {
    stop: rig.stop,
    /** The frames that it sent, or undefined if it did not come through. */
    async run({ program, entries, frames }: Mutant, expectedCount: number): Promise<string[] | undefined> {
      if ((await rig.push(program)) !== "OK") return undefined;
      await rig.write(Change.INSERT, entries);
      for (const frame of frames) rig.device.inject(1, frame);
      await sent.until(expectedCount, TIMEOUT_MS);
      for (const kind of READS) await rig.read(kind);
      await rig.read("tableEntry", { isDefaultAction: true });
      await rig.write(Change.DELETE, entries.toReversed());
      if ((await rig.push(WIRE)) !== "OK") return undefined;
      rig.device.inject(1, LAST_FRAME);
      while (rig.device.alive() && !(await last.until(1, TIMEOUT_MS)));
      await last.take(0);
      return rig.device.alive() ? (await sent.take(0)).sort() : undefined;
    },
  };
}
