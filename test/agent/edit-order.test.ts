import { clone } from "@bufbuild/protobuf";
import { describe, expect, test } from "vitest";
import { joinChunks } from "../../agent/tables/config-items.ts";
import { createSection, deriveChunk } from "../../agent/tables/section.ts";
import { createShadowTable } from "../../agent/tables/shadow-table.ts";
import { createRandom } from "../../controller/scheduler/solver/random.ts";
import { fromBytes } from "../../p4/bytes.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import { identityOf } from "../../p4/entries/identity.ts";
import { findObject, idOf } from "../../p4/p4info/lookup.ts";
import { MatchField_MatchType as MatchType, P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { testProgram } from "./assignments.ts";

const SEEDS = 40;
const MAX_ENTRIES = 8;
const answer = (verdict) => ({ name: "answer", parameters: { verdict } });
/** Every packet that there is: two fields of 4 bits, of which the second has few values in use. */
const PACKETS = Array.from({ length: 48 }, (_, at) => [BigInt(at % 16), BigInt(at >> 4)]);

/** For each match kind, a random match on the first field. */
const MATCHES = {
  EXACT: (pick) => pick(16),
  LPM(pick) {
    const length = pick(5);
    return [pick(16) & (0xf0 >> length), length];
  },
  TERNARY(pick) {
    const mask = pick(16);
    return [pick(16) & mask, mask];
  },
  RANGE: (pick) => [pick(16), pick(16)].sort((a, b) => a - b),
  OPTIONAL: (pick) => (pick(3) ? pick(4) : "*"),
};

/** One of matching.p4's tables, with a key of this kind beside an exact one, and this much room. */
function programWith(name, kind, size) {
  const p4info = clone(P4InfoSchema, testProgram("matching").p4info);
  const table = findObject(p4info.tables, name, "table");
  const field = (id, value) => ({ id, name: `f${id}`, bitwidth: 4, match: { case: "matchType", value } });
  Object.assign(table, { size: BigInt(size), matchFields: [field(1, MatchType[kind]), field(2, MatchType.EXACT)] });
  return { p4info, table };
}

/** Half of the entries come from `like`, some with another action or priority. No two have the same priority. */
function randomTable(pick, name, kind, like = []) {
  const isRanked = kind !== "EXACT" && kind !== "LPM";
  const entries = new Map();
  for (let left = pick(MAX_ENTRIES + 1); left > 0; left--) {
    const old = pick(2) ? like[pick(like.length)] : undefined;
    const match = old?.match ?? { f1: MATCHES[kind](pick), f2: pick(2) };
    const priority = isRanked ? (old && pick(3) ? old.priority : 1 + pick(12)) : undefined;
    const call =
      name === "selected" ? { actions: [answer(pick(4)), answer(4 + pick(2))] } : { action: answer(pick(4)) };
    entries.set(priority ?? JSON.stringify(match), { ...(old && pick(2) ? old : call), match, priority });
  }
  const defaultAction = name === "prefixes" && pick(2) ? answer(pick(4)) : undefined;
  return { entries: [...entries.values()], defaultAction };
}

function matches({ fieldId, fieldMatchType: { case: kind, value } }, packet) {
  const field = packet[fieldId - 1];
  if (kind === "range") return fromBytes(value.low) <= field && field <= fromBytes(value.high);
  const mask =
    kind === "lpm" ? BigInt((0xf0 >> value.prefixLen) & 15) : kind === "ternary" ? fromBytes(value.mask) : 15n;
  return (field & mask) === fromBytes(value.value);
}

/** The verdicts that a packet may get: those of each best entry, since a switch breaks a tie as it likes. */
function verdictsOf(entities, table, packet) {
  const all = [...entities.values()].flatMap(({ entity }) => (entity.case === "tableEntry" ? entity.value : []));
  const rank = ({ priority, match, isDefaultAction }) =>
    isDefaultAction ? -1 : priority || (match[0].fieldMatchType.value.prefixLen ?? 0);
  const hits = all.filter(({ match }) => match.every((each) => matches(each, packet)));
  const inProfile = (kind, id) => entities.get(`${kind} ${table.implementationId} ${id}`).entity.value;
  const of = (action) => action.params[0].value[0];
  const verdict = ({ action: { type } }) => {
    if (type.case === "action") return `${of(type.value)}`;
    const ids =
      type.case === "actionProfileMemberId" ? [{ memberId: type.value }] : inProfile("group", type.value).members;
    return `${ids.map(({ memberId }) => of(inProfile("member", memberId).action))}`;
  };
  const best = Math.max(...hits.map(rank));
  return hits.length > 0 ? hits.filter((each) => rank(each) === best).map(verdict) : ["miss"];
}

/** A switch that calls `afterUpdate` after each update, and shuffles what it is free to. */
function modelSwitch(table, random, keepsOrder) {
  const model = {
    entities: new Map(),
    updates: 0,
    afterUpdate() {},
    async write(updates, { inOrder }) {
      const shuffled = updates.map((update) => [random(), update]).sort(([a], [b]) => a - b);
      for (const { type, entity } of keepsOrder && inOrder ? updates : shuffled.map(([, update]) => update)) {
        const isReset = entity.entity.value.isDefaultAction && !entity.entity.value.action;
        if (type === Update_Type.DELETE || isReset) model.entities.delete(identityOf(entity));
        else model.entities.set(identityOf(entity), entity);
        const held = [...model.entities.values()].filter(({ entity: { value } }) => value.tableId === idOf(table));
        expect(held.filter(({ entity }) => !entity.value.isDefaultAction).length).toBeLessThanOrEqual(table.size);
        model.updates++;
        model.afterUpdate();
      }
      return [];
    },
  };
  return model;
}

/** Edits one random config into another, and checks every packet after every update. Returns whether it could. */
async function editAtRandom(seed, name, kind, size) {
  const random = createRandom(seed);
  const pick = (count) => Math.floor(random() * count);
  const { p4info, table } = programWith(name, kind, size);
  const section = createSection(p4info, (id) => id);
  const keepsOrder = seed % 2 === 0;
  const [shadow, device] = [createShadowTable(section, false, keepsOrder), modelSwitch(table, random, keepsOrder)];
  const first = randomTable(pick, name, kind);
  const ends = [first, randomTable(pick, name, kind, first.entries)].map((each) =>
    encodeEntries(p4info, { tables: { [name]: each } }),
  );
  const [before, after] = ends.map((entities) => new Map(entities.map((each) => [identityOf(each), each])));
  const [from, to] = ends.map((entities) => joinChunks([deriveChunk(entities, section)]).items);
  await shadow.sync(device, from);

  const allowed = PACKETS.map((packet) => [before, after].flatMap((end) => verdictsOf(end, table, packet)));
  device.updates = 0;
  device.afterUpdate = () => {
    const strays = PACKETS.filter((packet, at) =>
      verdictsOf(device.entities, table, packet).some((verdict) => !allowed[at].includes(verdict)),
    );
    expect(strays, `seed ${seed}, update ${device.updates}`).toEqual([]);
  };
  const isDone = typeof (await shadow.syncUnderTraffic(device, to)) !== "string";
  expect(device.entities).toEqual(isDone ? after : before);
  return isDone;
}

describe.each(Object.keys(MATCHES))("while a table with a key of kind %s changes", (kind) => {
  test.each([
    ["actions and a default action", "prefixes"],
    ["an action profile", "profiled"],
    ["an action selector", "selected"],
  ])("with %s, each packet gets its old verdict or its new one after every update", async (_, name) => {
    for (let seed = 0; seed < SEEDS; seed++) expect(await editAtRandom(seed, name, kind, 2 * MAX_ENTRIES)).toBe(true);
  });

  test("with no room for both ends, that holds too, or else nothing is written", async () => {
    const outcomes = new Set();
    for (let seed = 0; seed < 3 * SEEDS; seed++)
      outcomes.add(await editAtRandom(seed, seed % 3 ? "prefixes" : "selected", kind, MAX_ENTRIES));
    expect(outcomes).toEqual(new Set([true, false]));
  });
});

describe("versions of a config's items", () => {
  const { p4info } = testProgram("matching");
  const section = createSection(p4info, (id) => id);
  const chunkOf = (addresses, verdict = 0) => {
    const entries = addresses.map((address) => ({ match: { address, nibble: 1 }, action: answer(verdict) }));
    return deriveChunk(encodeEntries(p4info, { tables: { prefixes: { entries } } }), section);
  };
  const textOf = (items) => new Map([...items.values()].map(({ identity, content }) => [identity, content]));

  test("hold what a fresh join does, and name all that differs between two", () => {
    const random = createRandom(1);
    const pick = (count) => Math.floor(random() * count);
    const chunks = Array.from({ length: 10 }, (_, at) => chunkOf([10 * at, 10 * at + 1]));
    let [last, shared] = [joinChunks(chunks), 0];
    for (let round = 0; round < 300; round++) {
      const at = pick(10);
      // Now and then an entry is in two chunks.
      const addresses = new Set([10 * at + pick(3), 10 * at + pick(3), ...(pick(20) ? [] : [10 * pick(10)])]);
      chunks[at] = chunkOf([...addresses], pick(2));
      const next = joinChunks(chunks, last);
      const [old, now] = [textOf(last.items), textOf(next.items)];
      expect(now).toEqual(textOf(joinChunks(chunks).items));
      const differing = [...new Set([...old.keys(), ...now.keys()])].filter((each) => old.get(each) !== now.get(each));
      const changed = next.items.changedSince(last.items);
      if (changed) expect(changed.sort()).toEqual(differing.sort());
      [last, shared] = [next, shared + Number(changed !== undefined)];
    }
    expect(shared).toBeGreaterThan(150);
  });
});
