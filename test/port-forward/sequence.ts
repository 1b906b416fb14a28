import { Update_Type as Change } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { testProgram } from "../bmv2/switch/rig.ts";
import { createRandom } from "../differential/random.ts";
import { call, cloneSession, does, entity, field, idIn, multicast } from "./entities.ts";

/*
 * A seeded sequence of what a client and the hosts do to a switch. Keys and ids come from small sets, so that updates
 * collide, and about one value in twenty is wrong in some way. It leaves out what would part the two switches' states,
 * such as a refused update of which BMv2 keeps a part. A step is one of:
 *
 *   { push }   { write: updates }   { read: entity }   { frames }   { packetOut }
 */

const [MATCHING, STATEFUL, COPYING] = ["matching", "stateful", "copying"].map(testProgram);
const { INSERT, MODIFY, DELETE } = Change;

/** A meter with these rates stays green, so that no answer depends on time. */
const GREEN = { cir: 10n ** 6n, cburst: 1000n, pir: 2n * 10n ** 6n, pburst: 2000n };

const frameOf = (...start) => Buffer.concat([Buffer.from(start)], 64);

export function sequenceOf(seed, stepsPerProgram) {
  const random = createRandom(seed);
  const { below, pick } = random;
  const rarely = (usual, ...odd) => (below(20) === 0 ? pick(odd) : usual);
  const small = (limit) =>
    rarely(Buffer.of(below(limit)), Buffer.of(0, below(limit)), Buffer.of(0xff, 0xff, 0xff), Buffer.of());
  const change = () => rarely(pick([INSERT, INSERT, INSERT, MODIFY, MODIFY, DELETE]), Change.UNSPECIFIED);
  const cellChange = () => rarely(MODIFY, INSERT);
  const batch = (update) => ({ write: Array.from({ length: 1 + below(5) }, update) });
  const rates = () => rarely(GREEN, undefined);
  const counts = () => ({ packetCount: BigInt(below(9)), byteCount: BigInt(below(900)) });

  function matchingStep() {
    const id = (kind, name) => rarely(idIn(MATCHING, kind, name), idIn(MATCHING, kind, name) + 1);
    const answer = () =>
      rarely(
        call(MATCHING, "answer", small(256)),
        call(MATCHING, "answer"),
        call(MATCHING, "stop"),
        call(MATCHING, "NoAction"),
        { actionId: 0x01000001 },
      );
    const address = (first) => Buffer.concat([Buffer.of(first)], 16);
    const exact = (fieldId, limit) => field(rarely(fieldId, 9), "exact", { value: small(limit) });
    const memberId = () => 1 + below(3);
    const TABLES = {
      exacts: () => ({ match: [exact(1, 6), field(2, "exact", { value: Buffer.of(1) })], priority: rarely(0, 1) }),
      prefixes: () => ({
        match: [
          field(1, "lpm", { value: address(0x40 * (1 + below(3))), prefixLen: rarely(pick([2, 8]), 0, 1, 129) }),
          exact(2, 2),
        ],
      }),
      patterns() {
        // No two keys have the same priority, since a tie may go either way.
        const [first, low] = [1 + below(3), 1 + below(3)];
        const ternary = field(1, "ternary", { value: address(0x40 * first), mask: address(rarely(0xc0, 0, 0x01)) });
        const range = field(2, "range", { low: Buffer.of(low), high: Buffer.of(rarely(4, 0)) });
        return { match: [ternary, range], priority: rarely(4 * first + low, 0) };
      },
      fixed: () => ({ match: [], priority: 1 }),
      profiled: () => ({ match: [exact(1, 2)], ...does("actionProfileMemberId", memberId()) }),
      selected: () => ({
        match: [exact(1, 2)],
        ...does(pick(["actionProfileMemberId", "actionProfileGroupId"]), memberId()),
      }),
      policed: () => ({
        match: [exact(1, 2)],
        ...does("action", call(MATCHING, "police")),
        meterConfig: GREEN,
      }),
    };
    const entry = (table = pick(Object.keys(TABLES))) => ({
      tableId: id("tables", table),
      ...does("action", answer()),
      ...TABLES[table](),
    });
    const key = (table) => ({ ...entry(table), action: undefined, meterConfig: undefined });
    const fallback = () => ({
      tableId: id("tables", pick(["exacts", "prefixes", "patterns", "profiled"])),
      isDefaultAction: true,
    });
    const profile = () => id("actionProfiles", pick(["profile", "selector"]));
    // A group has one member, so that no answer depends on how a switch orders them.
    const members = () => [{ memberId: memberId(), weight: 1 }];
    const update = () =>
      pick([
        ...Array(6).fill(() => [change(), "tableEntry", entry()]),
        () => [cellChange(), "tableEntry", { ...fallback(), ...(below(3) > 0 && does("action", answer())) }],
        () => [
          change(),
          "actionProfileMember",
          { actionProfileId: id("actionProfiles", "profile"), memberId: memberId(), action: answer() },
        ],
        () => [
          pick([INSERT, MODIFY]),
          "actionProfileMember",
          { actionProfileId: profile(), memberId: memberId(), action: answer() },
        ],
        () => [
          change(),
          "actionProfileGroup",
          { actionProfileId: id("actionProfiles", "selector"), groupId: memberId(), members: members() },
        ],
        () => [cellChange(), "directCounterEntry", { tableEntry: key("exacts"), data: counts() }],
        () => [cellChange(), "directMeterEntry", { tableEntry: key("policed"), config: rates() }],
      ])();
    const query = () =>
      pick([
        () => ["tableEntry", { tableId: id("tables", pick(Object.keys(TABLES))) }],
        () => ["tableEntry", { tableId: id("tables", "exacts"), counterData: {} }],
        () => ["tableEntry", {}],
        () => ["tableEntry", key(pick(Object.keys(TABLES).filter((table) => table !== "fixed")))],
        () => ["tableEntry", fallback()],
        () => ["actionProfileMember", { actionProfileId: pick([0, profile()]) }],
        () => ["actionProfileGroup", { actionProfileId: pick([0, profile()]) }],
        () => ["directCounterEntry", { tableEntry: { tableId: id("tables", "exacts") } }],
        () => ["directMeterEntry", { tableEntry: { tableId: id("tables", "policed") } }],
      ])();
    return stepFrom(update, query, () => ({
      frames: [frameOf(below(7), 0, below(2) << 4, below(6), 0x40 * (1 + below(3)))],
    }));
  }

  function statefulStep() {
    const id = (kind, name) => rarely(idIn(STATEFUL, kind, name), idIn(STATEFUL, kind, name) + 1);
    const index = () => rarely({ index: BigInt(below(6)) }, { index: 6n }, { index: -1n });
    const digestId = () => id("digests", "sighting_t");
    const update = () =>
      pick([
        () => [cellChange(), "counterEntry", { counterId: id("counters", "seen"), index: index(), data: counts() }],
        () => [cellChange(), "meterEntry", { meterId: id("meters", "limits"), index: index(), config: rates() }],
        () => [change(), "digestEntry", { digestId: digestId(), config: { maxListSize: 1, ackTimeoutNs: 10n ** 9n } }],
        () =>
          rarely(
            [MODIFY, "counterEntry", { counterId: id("counters", "seen"), index: index(), data: {} }],
            [MODIFY, "valueSetEntry", {}],
            [INSERT, "externEntry", {}],
            [INSERT, undefined, undefined],
          ),
      ])();
    const query = () =>
      pick([
        () => ["counterEntry", { counterId: pick([0, id("counters", "seen")]) }],
        () => ["counterEntry", { counterId: id("counters", "seen"), index: index() }],
        () => ["meterEntry", { meterId: id("meters", "limits"), index: pick([undefined, index()]) }],
        () => ["digestEntry", { digestId: digestId() }],
      ])();
    const metadata = () => [
      {
        metadataId: rarely(1, 9),
        value: rarely(pick([Buffer.of(1), Buffer.of(0, 1), Buffer.of(1, 0xfe)]), Buffer.of(2, 1)),
      },
    ];
    return stepFrom(update, query, () =>
      below(4) === 0
        ? { packetOut: { payload: frameOf(0x70, ...random.bytes(9)), metadata: metadata() } }
        : { frames: [frameOf((below(7) << 4) | below(8), ...random.bytes(9))] },
    );
  }

  function copyingStep() {
    const replication = (id) => pick([multicast, cloneSession])(id, Array(below(4)).fill(1)).entity;
    const update = () => [change(), ...Object.values(replication(rarely(1 + below(3), 0, 40_000)))];
    return stepFrom(
      update,
      () => Object.values(replication(below(4))),
      // A frame that is dropped is known to be over when the plain one behind it has come out.
      () => ({ frames: [frameOf(pick([1, 2, 3, 4]), 1 + below(3)), frameOf(0)] }),
    );
  }

  function stepFrom(update, query, packet) {
    const written = () => {
      const [type, kind, value] = update();
      return { type, entity: entity(kind, value) };
    };
    return pick([() => batch(written), () => batch(written), () => ({ read: entity(...query()) }), packet, packet])();
  }

  const selectorsMembers = [1, 2, 3].map((memberId) => ({
    type: INSERT,
    entity: entity("actionProfileMember", {
      actionProfileId: idIn(MATCHING, "actionProfiles", "selector"),
      memberId,
      action: call(MATCHING, "answer", Buffer.of(memberId)),
    }),
  }));
  const many = (step) => Array.from({ length: stepsPerProgram }, step);
  const matchingPart = () => [{ push: MATCHING }, { write: selectorsMembers }, ...many(matchingStep)];
  return [
    ...matchingPart(),
    ...matchingPart(),
    { push: STATEFUL },
    ...many(statefulStep),
    { push: COPYING },
    ...many(copyingStep),
  ];
}
