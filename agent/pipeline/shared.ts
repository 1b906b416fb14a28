import { messageOf } from "../../base/fleet-error.ts";
import type { ChannelOptions } from "../../bmv2/link/channel/parts.ts";
import { MAX_SLOTS, offeredCell, SHIM_BYTES, testsResolution } from "../../p4/fabric/constants.ts";
import { linkedIds } from "../../p4/fabric/merge-p4info.ts";
import type { Program } from "../../p4/program.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { DataFolder } from "../data-folder.ts";
import { cellEntity, freshCells, lossesOf, readFabricCounters, ruleCounters } from "../fabric/counters.ts";
import { deriveFabric } from "../fabric/derive.ts";
import { countedPorts, portCells, portCounters } from "../fabric/ports.ts";
import { keysOf } from "../fabric/replication.ts";
import type { Steering } from "../fabric/steering.ts";
import { countedRules } from "../fabric/steering.ts";
import { FABRIC_DIGEST, FABRIC_SECTION, FIRST_FABRIC_DIGEST, FIRST_FABRIC_SECTION } from "../fabric/vocabulary.ts";
import { createProber } from "../probes/prober.ts";
import type { RefusedRule } from "../status.ts";
import { REPLICATION } from "../tables/read-section.ts";
import { createSection } from "../tables/section.ts";
import { explain, sync } from "./fill.ts";
import { runLinker } from "./linker.ts";
import {
  hasResident,
  hasStaleIoPort,
  type Mode,
  type Nf,
  type Quarantine,
  runningIn,
  wantedRecord,
} from "./pipeline.ts";
import { setShares } from "./shares.ts";
import { canStage } from "./switch-over.ts";

/** A Shared target runs its residents linked into one pipeline with the fabric, which steers packets between them. */
export const SHARED: Mode = {
  cookieSeed: FIRST_FABRIC_DIGEST,
  fabricDigest: FABRIC_DIGEST,
  fabricOf: ({ fabric }) => (fabric === undefined ? FIRST_FABRIC_SECTION : FABRIC_SECTION),
  overheadBytes: SHIM_BYTES,
  // Mending the entries then needs no relink.
  loadsWithBadEntries: true,
  afterRefusedPush: "the pipeline from before keeps forwarding",
  describe: ({ cpuPort }) => ({ dedicated: false, cpuPort }),
  createProber,
  sectionOf: (slot, p4info) => createSection(p4info, linkedIds(p4info, slot)),
  slotError(slot, earlier) {
    const occupant = earlier.find((other) => other.slot === slot);
    if (occupant) return `its slot is taken by ${occupant.name}`;
    return slot < 1 || slot > MAX_SLOTS ? `there is no slot ${slot}` : undefined;
  },
  admit: async (program) => ({ ...program, state: await runLinker("check", program) }),
  // A resident that leaves needs no push, since the fabric cuts it off.
  needsPush(context, state) {
    const [record, wanted] = [runningIn(state)?.record, wantedRecord(context)];
    if (record && record.fabric !== wanted.fabric && canStage(context)) return true;
    return !record || hasStaleIoPort(record, wanted) || !wanted.residents.every((each) => hasResident(record, each));
  },
  async build({ nfs }, newcomers, channel) {
    try {
      return await linkAll(nfs, channel);
    } catch (error) {
      const culprit = await culpritAmong(newcomers, channel);
      if (!culprit) throw error;
      return { resident: culprit.resident, part: "program", error: `it cannot be linked: ${messageOf(error)}` };
    }
  },
  async steer(context, { fabric, record }, serving) {
    const { folder, session, settings } = context;
    const isCurrent = record.fabric !== undefined;
    const steering = isCurrent ? context.steering : forFirstFabric(context.steering);
    const old = folder.state.numbering;
    const cpuPort = { number: settings.cpuPort, hasPacketIo: record.ioPort === settings.cpuPort };
    const derived = deriveFabric(steering, serving, old, record, cpuPort, isCurrent);
    const { numbering, items, owners, refused, origins } = derived;
    await setShares(context, record);
    if (numbering !== old) {
      // A cell is zeroed before its number is stored, and stored before the switch uses it, so a crash mixes none up.
      const zeroed = freshCells(old.tallies, numbering.tallies);
      await session.write(zeroed.map((entity) => ({ type: Update_Type.MODIFY, entity })));
      await folder.save({ numbering });
    }
    const taps = steering.taps?.map(({ number }) => number) ?? [];
    await storeTaps(folder, new Set([...(folder.state.taps ?? []), ...taps]));
    const quarantines = [...refused].map(([resident, error]): Quarantine => ({ resident, part: "entries", error }));
    const refusedRules = new Map<string, RefusedRule>();
    const own = (await sync(context, fabric, items, "")).filter(({ update: { entity }, reason }) => {
      const [owner, origin] = [owners.get(entity), origins.get(entity)];
      if (owner) {
        const error = `switch ${session.address} refused ${owner.replication.kind} ${owner.replication.id}: ${reason}`;
        quarantines.push({ resident: owner.resident, part: "entries", error });
      }
      // A detour that lacks an entry fails its checks, and is reported for that.
      if (origin?.uid || origin?.path)
        refusedRules.set(`${origin.uid ?? origin.path}`, { uid: "", path: 0, ...origin, reason });
      return !owner && !origin;
    });
    await storeTaps(folder, new Set(taps));
    const fabricError = own.length > 0 ? explain(context, fabric.section, own) : undefined;
    return { quarantines, refusedRules: [...refusedRules.values()], fabricError };
  },
  async orphansAfter({ session, folder, settings }, { record: { serial, orphans = [] } }) {
    const { replication } = folder.state.numbering;
    const hasOwn = Object.keys(replication.ids).some((key) => key.startsWith(`${serial} `));
    const own = hasOwn && settings.driver.leaksReplication ? keysOf(await session.read(REPLICATION), replication) : [];
    return orphans.length + own.length > 0 ? [...orphans, ...own] : undefined;
  },
  async countersToCarry(context, staying) {
    const { session, folder, steering } = context;
    const cells = [
      ...portCells(countedPorts(context)),
      ...(steering.taps ?? []).map(({ number }) => offeredCell(number)),
    ];
    const counts = await readFabricCounters(session, folder.state.numbering.tallies, staying, cells);
    return [...counts].map(([cell, data]) => cellEntity(cell, data));
  },
  async countersToReport(context, loaded) {
    const [{ session, folder, steering }, ports] = [context, countedPorts(context)];
    const pairs = folder.state.numbering.tallies;
    const counts = await readFabricCounters(session, pairs, loaded, portCells(ports));
    return {
      rules: ruleCounters(counts, pairs, countedRules(steering)),
      losses: lossesOf(counts, loaded),
      ports: portCounters(counts, ports),
    };
  },
};

/** A tap's number is stored before the switch has the tap, and until it has it no more. */
async function storeTaps(folder: DataFolder, numbers: ReadonlySet<number>): Promise<void> {
  const { taps = [] } = folder.state;
  if (taps.length === numbers.size && taps.every((number) => numbers.has(number))) return;
  await folder.save({ taps: numbers.size > 0 ? [...numbers] : undefined });
}

/** An Assignment may have been made before the controller knew that the switch runs the fabric of release 551445d. */
function forFirstFabric(steering: Steering): Steering {
  const rules = steering.rules.filter(({ match }) => !match.some(testsResolution));
  return { ...steering, rules, detours: [], transits: [], taps: [] };
}

function linkAll(nfs: readonly Nf[], channel: ChannelOptions): Promise<Program> {
  const programs = nfs.flatMap(({ resident, program }): [number, Program][] =>
    program ? [[resident.slot, program]] : [],
  );
  return runLinker("link", { programs, channel });
}

/** If the newcomers fail only together, the last one to come is blamed first. */
async function culpritAmong(newcomers: readonly Nf[], channel: ChannelOptions): Promise<Nf | undefined> {
  const alone = await Promise.allSettled(newcomers.map((nf) => linkAll([nf], channel)));
  return newcomers.find((_, at) => alone[at]?.status === "rejected") ?? newcomers.at(-1);
}
