import { create } from "@bufbuild/protobuf";
import { messageOf } from "../../base/fleet-error.ts";
import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import { aloneStateShapeOf, wrapAlone } from "../../bmv2/link/channel/alone.ts";
import { P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { readAloneLosses } from "../fabric/counters.ts";
import { noneIfRefused, REPLICATION } from "../tables/read-section.ts";
import { createSection } from "../tables/section.ts";
import type { Mode } from "./pipeline.ts";
import { hasResident, hasStaleIoPort, wantedRecord } from "./pipeline.ts";
import { setShares } from "./shares.ts";

const NO_FABRIC = createSection(create(P4InfoSchema), (id) => id);

/** A Dedicated target runs one resident's pipeline whole, under the program's own ids. It has no fabric. */
export const DEDICATED: Mode = {
  cookieSeed: "dedicated",
  fabricOf: () => NO_FABRIC,
  overheadBytes: 0,
  // Nothing but unloading a program keeps traffic from it.
  loadsWithBadEntries: false,
  afterRefusedPush: "the pipeline from before is not restored, since its NF has left",
  describe: () => ({ dedicated: true, cpuPort: 0 }),
  // Only a fabric can send and echo probes.
  createProber: () => ({
    run() {},
    halt() {},
    receive: () => false,
    pushing: (work) => work(),
    flush: async () => false,
    noteNoCarrier() {},
    ports: () => [],
    lacksCpuPort: () => false,
  }),
  sectionOf: (_slot, p4info) => createSection(p4info, (id) => id, { replicates: true }),
  slotError: (_slot, [occupant]) => occupant && `its slot is taken by ${occupant.name}`,
  async admit(program, driver) {
    // Packing may change the P4Info, so for a switch with no channel it waits until the push.
    if (driver.registers !== "channel") return program;
    const packed = driver.pack(program);
    return { ...packed, state: aloneStateShapeOf(parseBmv2Json(packed.deviceConfig)) };
  },
  needsPush(context, state) {
    const [wanted, { driver }] = [wantedRecord(context), context.settings];
    if (wanted.residents.length === 0 && (state.kind === "empty" || !driver.idle)) return false;
    if (state.kind !== "running") return true;
    const { record } = state.pipeline;
    return (
      hasStaleIoPort(record, wanted) ||
      (record.ioPort !== undefined && record.residents[0]?.cpuPort !== wanted.residents[0]?.cpuPort) ||
      record.residents.length !== wanted.residents.length ||
      !wanted.residents.every((each) => hasResident(record, each))
    );
  },
  async build({ nfs, settings }, _newcomers, channel) {
    const { resident, program } = nfs.find((nf) => nf.program) ?? {};
    try {
      const built =
        program && resident && settings.driver.registers === "channel"
          ? wrapAlone(program, resident, channel)
          : program
            ? settings.driver.pack(program)
            : settings.driver.idle?.();
      if (!built) throw new Error("there is no program to push");
      return built;
    } catch (error) {
      if (!resident) throw error;
      return { resident, part: "program", error: `it cannot be given a channel to its agent: ${messageOf(error)}` };
    }
  },
  // The resident keeps its own ids, so multicast groups that outlived the push would double its copies.
  async beforePush({ session, settings }) {
    // A read crashes BMv2 if it has no pipeline.
    if (!settings.driver.leaksReplication || (await session.cookie()) === undefined) return;
    const entities = await session.read(REPLICATION).catch(noneIfRefused);
    await session.write(entities.map((entity) => ({ type: Update_Type.DELETE, entity })));
  },
  async steer(context, { record, residents }) {
    await setShares(context, record, [...residents.values()][0]?.section.p4info);
    return { quarantines: [] };
  },
  afterVacate({ settings: { driver, driverName, name }, notify }) {
    const message = `the ${driverName} driver cannot unload a program, so the last one stays on ${name} with empty tables, and may still forward`;
    if (!driver.idle) notify({ uid: "", warning: true, reason: "ProgramStays", message });
  },
  countersToCarry: async () => [],
  async countersToReport({ session, folder, nfs }, [loaded]) {
    const program = nfs.find(({ resident }) => resident.uid === loaded?.uid)?.program;
    if (!loaded || !program || folder.state.pipeline?.ioPort === undefined) return {};
    return { losses: await readAloneLosses(session, loaded.uid, program.p4info) };
  },
};
