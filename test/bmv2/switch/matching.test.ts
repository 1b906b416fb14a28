import { expect, test } from "vitest";
import { allOnes, fromBytes } from "../../../p4/bytes.ts";
import { onEachSwitch } from "./each-switch.ts";
import { type Rig, testProgram } from "./rig.ts";
import { seeded } from "./seeded.ts";

const program = testProgram("matching");
const TABLES = ["exacts", "prefixes", "patterns", "fixed", "profiled", "selected", "policed"];

const answer = (verdict: number) => ({ name: "answer", parameters: { verdict } });
const digits = (value: number | bigint, count: number): string => value.toString(16).padStart(count, "0");

/** The first two bytes of the reply: whether ingress ran to its end, and the table's verdict. */
async function ask(rig: Rig, table: string, { nibble = 0, small = 0, address = 0n } = {}): Promise<string> {
  const query = `${digits(TABLES.indexOf(table), 2)} 00 ${digits(nibble, 1)}${digits(small, 3)} ${digits(address, 32)}`;
  const [reply] = await rig.exchange(1, query);
  return reply.slice(3, 7);
}

onEachSwitch((rig) => {
  test("tells a hit from a miss, stops at exit, and counts hits with their bytes", async () => {
    const entries = [
      { match: { small: 0xabc, valid: 1 }, action: answer(5) },
      { match: { small: 1, valid: 1 }, action: "stop" },
    ];
    await rig.load(program, { tables: { exacts: { entries } } });
    expect(await ask(rig, "exacts", { small: 0xabc })).toBe("0705");
    expect(await ask(rig, "exacts", { small: 0xabc })).toBe("0705");
    expect(await ask(rig, "exacts", { small: 0xabd })).toBe("0f00");
    expect(await ask(rig, "exacts", { small: 1 })).toBe("00ee");
    const tableId = program.p4info.directCounters[0].directTableId;
    expect(await rig.read("directCounterEntry", { tableEntry: { tableId } })).toMatchObject([
      { data: { packetCount: 2n, byteCount: 40n } },
      { data: { packetCount: 1n, byteCount: 20n } },
    ]);
  });

  test("takes the longest prefix, and else the default", async () => {
    const prefixes = ["2001:db8::/32", "2001:db8::1/128", "2001:db8::/33", "2000::/3"];
    const entries = prefixes.map((address, at) => ({ match: { address, nibble: 0 }, action: answer(at + 1) }));
    await rig.load(program, { tables: { prefixes: { entries } } });
    const verdict = (high: bigint, low = 0n) => ask(rig, "prefixes", { address: (high << 80n) | low });
    expect(await verdict(0x20010db80000n, 1n)).toBe("0702");
    expect(await verdict(0x20010db80000n, 2n)).toBe("0703");
    expect(await verdict(0x20010db88000n)).toBe("0701");
    expect(await verdict(0x3fff00000000n)).toBe("0704");
    expect(await verdict(0x400000000000n)).toBe("07dd");
    await rig.fill(program, { tables: { prefixes: { defaultAction: answer(9) } } });
    expect(await verdict(0x400000000000n)).toBe("0709");
  });

  test("takes the highest priority among ternary, range and optional keys, and the first written among equals", async () => {
    const random = seeded(2);
    const masks = [0n, 1n, 6n << 64n, (1n << 127n) | (1n << 31n)];
    const address = () => fromBytes(random.bytes(16)) & allOnes(128);
    const rules = Array.from({ length: 60 }, (_, at) => {
      const [mask, low] = [random.pick(masks), at * 64];
      const high = Math.min(low + random.below(2000), 0xfff);
      const nibble = random.pick([undefined, 0, 1]);
      return { mask, value: address() & mask, low, high, nibble, priority: 1 + random.below(6), verdict: at + 1 };
    });
    const entries = rules.map(({ mask, value, low, high, nibble, priority, verdict }) => ({
      match: { address: `${value}&&&${mask}`, small: `${low}..${high}`, ...(nibble === undefined ? {} : { nibble }) },
      priority,
      action: answer(verdict),
    }));
    await rig.load(program, { tables: { patterns: { entries } } });
    for (let round = 0; round < 200; round++) {
      const key = { nibble: random.below(3), small: random.below(0x1000), address: address() };
      const [winner] = rules
        .filter(({ mask, value, nibble = key.nibble }) => (key.address & mask) === value && nibble === key.nibble)
        .filter(({ low, high }) => low <= key.small && key.small <= high)
        .sort((a, b) => b.priority - a.priority);
      expect(await ask(rig, "patterns", key)).toBe(`07${digits(winner?.verdict ?? 0, 2)}`);
    }
  });

  test("tries const entries in the program's order, on the masked key", async () => {
    await rig.load(program);
    expect(await ask(rig, "fixed", { small: 0xf12 })).toBe("0701");
    expect(await ask(rig, "fixed", { small: 0x013 })).toBe("0702");
    expect(await ask(rig, "fixed", { small: 0x080 })).toBe("03ee");
    expect(await ask(rig, "fixed", { small: 0x100 })).toBe("0700");
  });

  test("runs a profile's member, and spreads flows over a selector's members by weight", async () => {
    const actions = [answer(1), { ...answer(2), weight: 2 }, answer(3)];
    await rig.load(program, {
      tables: {
        profiled: { entries: [{ match: { nibble: 1 }, action: answer(8) }] },
        selected: { entries: [{ match: { nibble: 1 }, actions }] },
      },
    });
    expect(await ask(rig, "profiled", { nibble: 1 })).toBe("0708");
    expect(await ask(rig, "profiled", { nibble: 2 })).toBe("0700");
    let chosen = "";
    for (let small = 0; small < 16; small++)
      chosen += (await ask(rig, "selected", { nibble: 1, small: small * 99 }))[3];
    expect(chosen).toBe("1221322312233221");
  });

  test("colours hits with a direct meter", async () => {
    const meter = { cir: 0, cburst: 1, pir: 0, pburst: 2 };
    await rig.load(program, { tables: { policed: { entries: [{ match: { nibble: 0 }, action: "police", meter }] } } });
    for (const colour of ["0700", "0701", "0702", "0702"]) expect(await ask(rig, "policed")).toBe(colour);
  });
});
