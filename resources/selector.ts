import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { type Labels, labels } from "./resource.ts";

const requirement = z.strictObject({
  key: z.string(),
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
  values: z.array(z.coerce.string()).optional(),
});

/** `Gt` and `Lt` compare whole numbers. As in Kubernetes, only a selector on the command line can have them. */
export interface Requirement extends Omit<z.infer<typeof requirement>, "operator"> {
  readonly operator: z.infer<typeof requirement>["operator"] | "Gt" | "Lt";
}

/** Kubernetes' two forms: labels that must all be equal, or `matchLabels` and `matchExpressions`. */
export const selector = z.union([
  z.strictObject({ matchLabels: labels.optional(), matchExpressions: z.array(requirement).optional() }),
  labels,
]);
export type Selector = z.infer<typeof selector>;

/** IML's names for our labels. */
const SYNONYMS = new Map([["p4target.loom.io/arch", "arch"]]);

export function requirementsOf(written: Selector = {}): Requirement[] {
  const isLong = Object.values(written).some((value) => typeof value === "object");
  const { matchLabels = {}, matchExpressions = [] } = (isLong ? written : { matchLabels: written }) as {
    matchLabels?: Labels;
    matchExpressions?: Requirement[];
  };
  const equalities = Object.entries(matchLabels).map(
    ([key, value]): Requirement => ({ key, operator: "In", values: [value] }),
  );
  return [...equalities, ...matchExpressions].map((each) => ({ ...each, key: SYNONYMS.get(each.key) ?? each.key }));
}

/** The agent's flag spells a mode in lower case, and a target's status with a capital, so either matches. */
function inEitherCase(values: readonly string[]): string[] {
  return values.flatMap((value) => [value.toLowerCase(), value.charAt(0).toUpperCase() + value.slice(1).toLowerCase()]);
}

/** Whether a target with these labels meets a requirement of a `targetSelector`. */
export function targetMeets(labelled: Labels, requirement: Requirement): boolean {
  const { key, values = [] } = requirement;
  return meets(labelled, key === "mode" ? { ...requirement, values: inEitherCase(values) } : requirement);
}

const WHOLE_NUMBER = /^[+-]?\d+$/;

export function meets(labelled: Labels = {}, { key, operator, values = [] }: Requirement): boolean {
  const value = Object.hasOwn(labelled, key) ? labelled[key] : undefined;
  if (operator === "Gt" || operator === "Lt") {
    if (value === undefined || !WHOLE_NUMBER.test(value)) return false;
    const [actual, bound] = [BigInt(value), BigInt(values[0] ?? 0)];
    return operator === "Gt" ? actual > bound : actual < bound;
  }
  const isListed = value !== undefined && values.includes(value);
  return { In: isListed, NotIn: !isListed, Exists: value !== undefined, DoesNotExist: value === undefined }[operator];
}

export function formatRequirement({ key, operator, values = [] }: Requirement): string {
  if (operator === "Exists" || operator === "DoesNotExist") return operator === "Exists" ? key : `!${key}`;
  if (operator === "Gt" || operator === "Lt") return `${key}${operator === "Gt" ? ">" : "<"}${values}`;
  if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values}`;
  return `${key} ${operator.toLowerCase()} (${values})`;
}

/** Reads a selector as kubectl's `-l` takes it. */
export function parseSelector(text: string): Requirement[] {
  const terms = text.trim().match(/(?:[^,(]|\([^)]*\)?)+/g) ?? [];
  return terms.map((term) => {
    const [, not, key, sign, value, set, list] =
      /^(!?)\s*([\w./-]+)(?:\s*(==?|!=|<|>)\s*([^\s=!()]*)|\s+(in|notin)\s*\(([^)]*)\))?$/.exec(term.trim()) ?? [];
    const compares = sign === "<" || sign === ">";
    if (!key || (not && (sign || set)) || (compares && !WHOLE_NUMBER.test(value ?? ""))) {
      throw invalid(`${JSON.stringify(term)} is not a selector; write one like app=fw, tier!=edge or zone in (a,b)`);
    }
    if (!sign && !set) return { key, operator: not ? "DoesNotExist" : "Exists" };
    const values = list?.split(",").map((each) => each.trim()) ?? [value ?? ""];
    if (compares) return { key, operator: sign === ">" ? "Gt" : "Lt", values };
    return { key, operator: sign === "!=" || set === "notin" ? "NotIn" : "In", values };
  });
}
