import { Composer, type CST, isAlias, isMap, isScalar, Lexer, type ParsedNode, Parser, type Scalar } from "yaml";
import { invalid } from "../base/fleet-error.ts";
import { MAX_ALIASED_CHARS, MAX_DEPTH, MAX_YAML_TOKENS } from "./limits.ts";
import type { Parsed, SourceMap } from "./source-map.ts";

/**
 * Always YAML 1.2, in which 00:00:00:00:01:11 is no number and `no` is no boolean. The library's own ways of checking
 * keys and following aliases take quadratic time, so `valuesOf` does both.
 */
const OPTIONS = { schema: "core", resolveKnownTags: false, intAsBigInt: true, uniqueKeys: false } as const;

/** The mappings whose values are text, however much they look like numbers: a version 1.10 is not 1.1. */
const TEXT_MAPPINGS = new Set(["labels", "annotations", "matchLabels", "targetSelector"]);
/** The lists whose items are about one label or taint each, and the fields of such an item that are text likewise. */
const TERM_LISTS = new Set(["matchExpressions", "tolerations", "taints"]);
const TERM_FIELDS = new Set(["key", "value", "values"]);
/** The minimum size that a value counts for when an alias repeats it. */
const VALUE_CHARS = 8;
/** An upper bound: the lexer adds marker tokens before a word and before a document. */
const TOKENS_PER_CHAR = 3;

const REMEDIES: Record<string, string> = {
  TAB_AS_INDENT: "indent with spaces, not tabs",
  BLOCK_AS_IMPLICIT_KEY: "check the indentation, and put quotes around text that holds a colon",
  BAD_ALIAS: "put quotes around text that starts with * or &",
};

export function readYaml(map: SourceMap): Parsed[] {
  const pasted = /^[ -]*(?:\w[\w./-]*:)?\u00a0[ \u00a0]*[^\s#]/m.exec(map.text);
  if (pasted) throw map.errorAt(pasted.index, "this line has a no-break space, as web pages do; type a plain one");
  if (map.text.length * TOKENS_PER_CHAR > MAX_YAML_TOKENS) checkTokenCount(map);
  // The library makes an Error for each mistake, and their stacks would take far more memory than the file.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return compose(map);
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function checkTokenCount({ text, file }: SourceMap): void {
  let count = 0;
  for (const _ of new Lexer().lex(text)) {
    if (++count <= MAX_YAML_TOKENS) continue;
    throw invalid(
      `${file}: a YAML file holds at most ${MAX_YAML_TOKENS} words, marks and spaces; split it, or write JSON`,
    );
  }
}

function compose(map: SourceMap): Parsed[] {
  const read = valuesOf(map);
  const documents: Parsed[] = [];
  // Forcing a document keeps the errors of a file that has none.
  for (const { errors, contents } of new Composer(OPTIONS).compose(tokensOf(map), true)) {
    const [error] = errors;
    if (error) {
      const line = map.text.slice(map.text.lastIndexOf("\n", error.pos[0]) + 1);
      const remedy = REMEDIES[/^ *\t/.test(line) ? "TAB_AS_INDENT" : error.code] ?? "correct the syntax there";
      throw map.errorAt(error.pos[0], `${error.message.slice(0, 200)}; ${remedy}`);
    }
    documents.push({ value: read(contents), offset: contents?.range[0] ?? 0 });
  }
  return documents;
}

/** Stops before the parser, which recurses, can run out of stack. */
function* tokensOf(map: SourceMap): Generator<CST.Token> {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(map.text)) {
    yield* parser.next(lexeme);
    if (parser.stack.length > MAX_DEPTH + 2) throw map.tooDeep(parser.offset);
  }
  yield* parser.end();
}

interface Measured {
  readonly value: unknown;
  /** The value's size and nesting, with its aliases written out. */
  readonly chars: number;
  readonly depth: number;
}

/** Gives the reader of one file's documents. An alias shares its anchor's value, so a bomb is measured but never built. */
function valuesOf(map: SourceMap): (contents: ParsedNode | null) => unknown {
  const anchors = new Map<string, Measured>();
  let aliasedChars = 0;

  function measure(node: ParsedNode | null, reading: Reading): Measured {
    if (!node) return { value: null, chars: VALUE_CHARS, depth: 0 };
    const [offset] = node.range;
    if (isAlias(node)) return follow(node.source, offset);
    if (node.tag && !/^(!$|tag:yaml\.org,)/.test(node.tag)) {
      throw map.errorAt(offset, `the tag ${node.tag} means nothing here; write the value out, or put it in quotes`);
    }
    if (node.anchor) anchors.delete(node.anchor);
    const measured = isScalar(node)
      ? {
          value: scalarValue(node, reading === "text", map),
          chars: Math.max(VALUE_CHARS, node.source.length),
          depth: 0,
        }
      : isMap(node)
        ? mapping(node.items, reading, offset)
        : list(node.items, reading, offset);
    if (measured.depth > MAX_DEPTH) throw map.tooDeep(offset);
    if (node.anchor) anchors.set(node.anchor, measured);
    return measured;
  }

  function follow(name: string, offset: number): Measured {
    const anchored = anchors.get(name);
    if (!anchored) throw map.errorAt(offset, `no &${name} ends before *${name}; add one, or put this in quotes`);
    aliasedChars += anchored.chars;
    if (aliasedChars <= MAX_ALIASED_CHARS) return anchored;
    throw map.errorAt(offset, `this file's aliases stand for over ${MAX_ALIASED_CHARS >> 20} MB; use fewer`);
  }

  function list(nodes: readonly ParsedNode[], reading: Reading, offset: number): Measured {
    const items = nodes.map((node) => measure(node, reading));
    const offsets = nodes.map((node) => node.range?.[0] ?? offset);
    const values = items.map(({ value }) => value);
    return around(map.list(values, offsets), items);
  }

  function mapping(pairs: readonly Pair[], reading: Reading, start: number): Measured {
    const entries: [string, unknown][] = [];
    const offsets = new Map<string, number>();
    const merged: object[] = [];
    const parts = pairs.flatMap((pair) => {
      const offset = pair.key?.range[0] ?? start;
      const key = measure(pair.key, "text");
      if (typeof key.value === "object") {
        throw map.errorAt(
          offset,
          "a key must be text; fill in any {{template}}, and quote text that starts with { or [",
        );
      }
      const name = String(key.value);
      const part = measure(pair.value, readingOf(name, pair.value, reading));
      if (name === "<<") {
        for (const source of [part.value].flat()) {
          if (typeof source === "object" && source !== null && !Array.isArray(source)) merged.push(source);
          else throw map.errorAt(offset, "<< takes a mapping or a list of them; write it like <<: *defaults");
        }
      } else {
        map.addKey(offsets, name, offset);
        entries.push([name, part.value]);
      }
      return [key, part];
    });
    for (const source of merged) {
      for (const [name, value] of Object.entries(source).filter(([name]) => !offsets.has(name))) {
        offsets.set(name, map.offsetIn(source, name) ?? start);
        entries.push([name, value]);
      }
    }
    return around(map.mapping(entries, offsets), parts);
  }

  return (contents) => {
    anchors.clear();
    return measure(contents, "plain").value;
  };
}

interface Pair {
  readonly key: ParsedNode | null;
  readonly value: ParsedNode | null;
}

function around(value: unknown, parts: readonly Measured[]): Measured {
  return {
    value,
    chars: parts.reduce((sum, { chars }) => sum + chars, VALUE_CHARS),
    depth: parts.reduce((most, { depth }) => Math.max(most, depth + 1), 0),
  };
}

/** A number stays as it was written where reading it would lose something, and its field then decides. */
/** How a node's scalars are read: by YAML's rules, as text, or as text in the fields of TERM_FIELDS. */
type Reading = "plain" | "text" | "term";

/** The reading of the value of the key `name`, in a mapping whose own reading is `outer`. */
function readingOf(name: string, value: ParsedNode | null, outer: Reading): Reading {
  if (outer === "term" && TERM_FIELDS.has(name)) return "text";
  if (isScalar(value)) return outer === "text" ? "text" : "plain";
  if (isMap(value)) return TEXT_MAPPINGS.has(name) ? "text" : "plain";
  return TERM_LISTS.has(name) ? "term" : "plain";
}

function scalarValue({ value, source, range }: Scalar.Parsed, isText: boolean, map: SourceMap): unknown {
  if (typeof value === "string") return map.checkedText(value, range[0]);
  if (typeof value !== "number" && typeof value !== "bigint") return typeof value === "symbol" ? source : value;
  const isExact = typeof value === "bigint" ? Number.isSafeInteger(Number(value)) : Number.isFinite(value);
  return isText || !isExact || /^[+-]?0\d/.test(source) ? source : Number(value);
}
