import { z } from "zod";
import { type FieldPath, invalid } from "../base/fleet-error.ts";
import { suggest } from "../base/suggest.ts";

type Issue = z.core.$ZodIssue;

/** Parses a value, or refuses it with the one problem that is most likely the cause. */
export function parseShape<T>(schema: z.ZodType<T>, value: unknown): T {
  // Options slow zod down, and matter only to a refusal.
  const quick = schema.safeParse(value);
  const result = quick.success ? quick : schema.safeParse(value, { error: explain });
  if (result.success) return result.data;
  const { message, path } = likeliest(result.error.issues);
  throw invalid(message, path);
}

const NOUNS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  tuple: "a list",
  object: "a mapping",
  record: "a mapping",
};

function shown(value: unknown): string {
  if (typeof value === "object" && value !== null) return Array.isArray(value) ? "a list" : "a mapping";
  return JSON.stringify(typeof value === "string" ? value.slice(0, 80) : value);
}

function remedyFor(expected: string, input: unknown): string {
  if (expected === "string" && typeof input !== "object") return "put it in quotes";
  const isDigits = expected === "number" && typeof input === "string" && /^-?\d{1,15}$/.test(input);
  return isDigits ? `write ${Number(input)}, with no quotes or leading zeros` : "correct it";
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "this field is required; add it";
  switch (issue.code) {
    case "unrecognized_keys": {
      const [key = ""] = issue.keys;
      const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
      return `there is no field called ${key}; ${known.length > 0 ? suggest(key, known) : "remove it"}`;
    }
    case "invalid_type": {
      const remedy = remedyFor(issue.expected, issue.input);
      return `this must be ${NOUNS[issue.expected] ?? issue.expected}, not ${shown(issue.input)}; ${remedy}`;
    }
    case "invalid_value":
      return `${shown(issue.input)} is not allowed here; ${suggest(String(issue.input), issue.values.map(String))}`;
    case "too_small":
      if (issue.origin !== "number" && issue.origin !== "int") return "this may not be empty; fill it in or remove it";
      return `${issue.input} is too small; write ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
    case "too_big":
      return issue.origin === "number" || issue.origin === "int"
        ? `${issue.input} is too large; write at most ${issue.maximum}`
        : `this is too long; the most is ${issue.maximum}`;
    default:
      return undefined;
  }
}

interface Problem {
  message: string;
  path: FieldPath;
  /** Of a union's alternatives, the one that got furthest is the one that the writer meant. */
  progress: number;
}

function likeliest(issues: readonly Issue[]): Problem {
  // A misspelt field is also a missing one, and the spelling is the cause.
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  if (!issue) return { message: "this is not valid here", path: [], progress: 0 };
  const path = issue.path.map((key) => (typeof key === "number" ? key : String(key)));
  const inner = issue.code === "invalid_union" ? issue.errors : issue.code === "invalid_key" ? [issue.issues] : [];
  if (inner.length > 0) {
    const best = inner.map(likeliest).reduce((a, b) => (b.progress > a.progress ? b : a));
    return { ...best, path: [...path, ...best.path], progress: 2 * path.length + best.progress };
  }
  const progress = 2 * path.length + (issue.code === "invalid_type" ? 0 : 1);
  return { message: issue.message, path: [...path, ...("keys" in issue ? issue.keys.slice(0, 1) : [])], progress };
}
