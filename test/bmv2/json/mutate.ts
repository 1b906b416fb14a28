import type { seeded } from "../switch/seeded.ts";

type Random = ReturnType<typeof seeded>;

interface Place {
  parent: object;
  key: string;
  /** Places with the same role hold values that could stand for each other. */
  role: string;
  path: string;
}

const NUMBERS = [-1, 0, 1, 2, 7, 8, 9, 31, 32, 33, 64, 65, 255, 256, 4096, 65535, 65536, 2 ** 31 - 1, 2 ** 32];
const HEX = [
  "0x0",
  "0x00",
  "0x01",
  "0x03",
  "0x40",
  "0xff",
  "0x0100",
  "0xffff",
  "0xffffffff",
  "-0x01",
  `0x${"f".repeat(17)}`,
];
const EXTREMES = ["-0x01", "-0x0100000000", "0x00", "0x010001", "0x80000000", "0x0100000001", "0x010000000000000001"];
const OPERATORS = "+ - * / % << >> & | ^ ~ == != < >= and or not d2b b2d valid ? two_comp_mod sat_cast usat_cast";
const PRIMITIVES =
  "assign assign_VL assign_header add_header remove_header push pop exit truncate resubmit _jump count";

function placesIn(parent: object, role = "", path = "", found: Place[] = []): Place[] {
  for (const key in parent) {
    const own = { parent, key, role: Array.isArray(parent) ? `${role}[]` : key, path: `${path}/${key}` };
    found.push(own);
    if (typeof parent[key] === "object" && parent[key] !== null) placesIn(parent[key], own.role, own.path, found);
  }
  return found;
}

/** Changes one thing in a JSON document, most often into something plausible, and says what. */
export function mutate(document: object, random: Random): string {
  const everywhere = placesIn(document);
  if (everywhere.length === 0) return "nothing left to change";
  // Choosing the section first keeps a program's many expressions from crowding out its few tables.
  const section = random.pick(Object.keys(document).filter((name) => typeof document[name] === "object"));
  const candidates = random.below(2) ? everywhere : placesIn(document[section] ?? {}, section, `/${section}`);
  const { parent, key, role, path } = random.pick(candidates) ?? random.pick(everywhere);
  const old = parent[key];
  const how = random.below(10);
  if (how === 0) {
    if (Array.isArray(parent)) parent.splice(Number(key), 1);
    else delete parent[key];
    return `${path} removed`;
  }
  if (how === 1 && Array.isArray(parent)) {
    parent.splice(Number(key), 0, structuredClone(old));
    return `${path} repeated`;
  }
  const peer = random.pick(everywhere.filter((place) => place.role === role));
  parent[key] = how < 6 ? structuredClone(peer.parent[peer.key]) : altered(old, key, random);
  return `${path} = ${JSON.stringify(parent[key])?.slice(0, 200)}`;
}

/** Gives one argument of a primitive an extreme value. Programs have few of the rarer primitives, so each counts alike. */
export function mutateArgument(document: object, random: Random): string {
  const calls = placesIn(document).filter(({ parent, key }) => key === "parameters" && parent[key].length > 0);
  const op = random.pick([...new Set(calls.map(({ parent }) => parent.op))]);
  const { parent, path } = random.pick(calls.filter((call) => call.parent.op === op));
  const [position, value] = [random.below(parent.parameters.length), random.pick(EXTREMES)];
  parent.parameters[position] = { type: "hexstr", value };
  return `${path}/${position} of ${op} = ${value}`;
}

function altered(value: unknown, key: string, random: Random): unknown {
  if (typeof value === "number") return random.below(2) ? random.pick(NUMBERS) : value + random.pick([-8, -1, 1, 8]);
  if (typeof value === "boolean") return !value;
  if (Array.isArray(value)) return random.below(2) ? [] : value.toReversed();
  if (typeof value !== "string") return null;
  if (key === "op") return random.pick((OPERATORS.split(" ").includes(value) ? OPERATORS : PRIMITIVES).split(" "));
  return /^-?0x/.test(value) ? random.pick(HEX) : random.pick([`${value}x`, "", null]);
}
