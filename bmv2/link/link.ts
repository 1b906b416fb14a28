import { fabricProgram } from "../../p4/builtins.ts";
import { residentPrefix } from "../../p4/fabric/constants.ts";
import { mergeP4Info } from "../../p4/fabric/merge-p4info.ts";
import { nameOf } from "../../p4/p4info/lookup.ts";
import type { Program } from "../../p4/program.ts";
import { parseBmv2Json } from "../json/parse.ts";
import type { Bmv2Json, Operand } from "../json/schema.ts";
import { validatePipeline } from "../json/validate.ts";
import { adapt } from "./adapt.ts";
import { CELL_HEADER } from "./channel/commands.ts";
import { ARRIVAL_TIME, stateShapeOf, timesIn } from "./channel/gate.ts";
import { openLinkedChannel } from "./channel/linked.ts";
import { addLinkedPacketIn } from "./channel/linked-packet-in.ts";
import { type ChannelOptions, command, declareMark } from "./channel/parts.ts";
import { CHANNEL_SLOT } from "./channel/protocol.ts";
import { withShares } from "./channel/shares.ts";
import { redirect, type Successor } from "./control-flow.ts";
import { type FabricFields, findFabricFields, RESIDENTS, STANDARD_METADATA } from "./fabric-fields.ts";
import { openHook, type Start } from "./hooks.ts";
import { merge, nextId } from "./merge.ts";
import { overlay, poolOf } from "./overlay.ts";
import { readOnce } from "./read-once.ts";
import { allPrimitives, field, named } from "./syntax.ts";
import { prepareFabric, trimFabric } from "./trim-fabric.ts";
import { truncates } from "./truncate.ts";
import { addTruncationPass } from "./truncation-pass.ts";

/** The highest id that a field list can have, which no resident reaches. */
const CHANNEL_LIST = 0xffff;

/** The fabric's field that holds the resident's field list, for each primitive that takes one. */
const LIST_FIELDS: Record<string, keyof FabricFields> = {
  clone_ingress_pkt_to_egress: "clone_list",
  clone_egress_pkt_to_egress: "clone_list",
  resubmit: "resubmit_list",
  recirculate: "recirculate_list",
};

let fabric: { p4info: Program["p4info"]; json: string; fields: FabricFields } | undefined;

/** What every link starts from. */
function loadFabric(): NonNullable<typeof fabric> {
  const { p4info, deviceConfig } = fabricProgram();
  const json = parseBmv2Json(deviceConfig);
  const fields = findFabricFields(json);
  prepareFabric(json);
  return { p4info, json: JSON.stringify(json), fields };
}

/**
 * Links the fabric and the programs of `residents`, by slot, into one validated pipeline. Each program must be valid,
 * and free of `linkObstacles`. With `options` they can send packet-ins, and those that have registers are given the
 * channel to the agent.
 */
export function link(residents: ReadonlyMap<number, Program>, options?: ChannelOptions): Program {
  fabric ??= loadFabric();
  const linked: Bmv2Json = JSON.parse(fabric.json);
  const fields = structuredClone(fabric.fields);
  const bySlot = [...residents].sort(([a], [b]) => a - b);
  const programs = bySlot.map(([slot, { deviceConfig, p4info }]) => {
    const json = readOnce(deviceConfig);
    // No client can ask for a digest that the P4Info leaves out.
    json.learn_lists = json.learn_lists.filter(({ name }) => p4info.digests.some((each) => nameOf(each) === name));
    return { slot, json, times: timesIn(json), shape: options && stateShapeOf(json) };
  });

  // Recirculation zeroes the time of arrival, which a gate needs too.
  if (programs.some(({ times, shape }) => times.ingress || shape)) {
    for (const list of linked.field_lists) list.elements.push(field([STANDARD_METADATA, ARRIVAL_TIME]));
  }
  const anyTruncates = programs.some(({ json }) => truncates(json));
  if (options) addLinkedPacketIn(linked, fields, options);
  const carried = openFieldLists(linked, fields);
  const hooks = linked.pipelines.map((pipeline) => ({ ...openHook(pipeline, fields), starts: [] as Start[] }));
  const pool = poolOf(linked);
  const everUsed = new Set<string>();
  const scratches: string[] = [];
  const channel = options && programs.some(({ shape }) => shape) && openLinkedChannel(options, fields, CHANNEL_LIST);

  const enter = (slot: number, state: string, firstIn: (stage: "ingress" | "egress") => Successor): void => {
    const value = `0x${slot.toString(16).padStart(2, "0")}`;
    const { transitions } = named(named(linked.parsers, "parser").parse_states, "shim");
    transitions.unshift({ type: "hexstr", value, mask: null, next_state: state });
    for (const { pipeline, starts } of hooks) starts.push([slot, firstIn(pipeline.name as "ingress" | "egress")]);
  };

  for (const { slot, json, times, shape } of programs) {
    const clockOffset = shape && times.ingress ? command("clock") : undefined;
    const firstIds = { fieldList: nextId(linked.field_lists), learnList: Math.max(1, nextId(linked.learn_lists)) };
    const { start, used, sharable, foldable } = adapt(json, slot, fields, firstIds, clockOffset);
    for (const key of used) everUsed.add(key);
    scratches.push(...foldable);
    for (const list of json.field_lists) list.elements.push(...carried);
    for (const hook of hooks) {
      const after = hook.after(used);
      redirect(named(json.pipelines, hook.pipeline.name), (next) => next ?? after);
    }
    const makesOwnCopies = used.has("resubmit_list") || used.has("recirculate_list");
    const nf = shape && { slot, registers: shape.registers, prefix: residentPrefix(slot) };
    const state = channel && nf ? channel.wrap(json, nf, { start, times, makesOwnCopies }) : start;
    enter(slot, state, (stage) => named(json.pipelines, stage).init_table);
    overlay(linked, json, sharable, pool);
    merge(linked, json);
  }
  if (channel) {
    const entrances = channel.close(linked);
    enter(CHANNEL_SLOT, entrances.parser, (stage) => entrances[stage]);
  }
  for (const hook of hooks) hook.close(hook.starts);
  if (anyTruncates) addTruncationPass(linked, fields);
  trimFabric(linked, fields, everUsed, channel ? [...scratches, CELL_HEADER] : scratches);
  if (channel) declareMark(linked);
  // BMv2 allocates every table in full, even one that can have no entries.
  for (const table of linked.pipelines.flatMap(({ tables }) => tables)) {
    if (table.key.length === 0 && !table.direct_meters) table.max_size = 1;
  }

  const p4infos = bySlot.map(([slot, program]): [number, Program["p4info"]] => [slot, program.p4info]);
  const p4info = withShares(linked, mergeP4Info(fabric.p4info, p4infos));
  validatePipeline(linked, p4info);
  return { p4info, deviceConfig: Buffer.from(JSON.stringify(linked)) };
}

/** Lets the fabric preserve whichever field list a resident names, and returns the fields that each such list must gain. */
function openFieldLists(fabric: Bmv2Json, fields: FabricFields): Operand[] {
  for (const { op, parameters } of allPrimitives(fabric)) {
    const key = LIST_FIELDS[op];
    if (key && Number(parameters.at(-1)?.value) === RESIDENTS) parameters.splice(-1, 1, field(fields[key]));
  }
  return named(fabric.field_lists, `field_list${RESIDENTS}`).elements;
}
