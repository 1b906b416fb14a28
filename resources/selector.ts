import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { type Labels, labels } from "./resource.ts";

const requirement = z.strictObject({
  key: z.string(),
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
  values: z.array(z.coerce.string()).optional(),
});
export type Requirement = z.infer<typeof requirement>;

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

export function meets(labelled: Labels = {}, { key, operator, values = [] }: Requirement): boolean {
  const value = Object.hasOwn(labelled, key) ? labelled[key] : undefined;
  const isListed = value !== undefined && values.includes(value);
  return { In: isListed, NotIn: !isListed, Exists: value !== undefined, DoesNotExist: value === undefined }[operator];
}

export function formatRequirement({ key, operator, values = [] }: Requirement): string {
  if (operator === "Exists" || operator === "DoesNotExist") return operator === "Exists" ? key : `!${key}`;
  if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values}`;
  return `${key} ${operator.toLowerCase()} (${values})`;
}

/** Reads a selector as kubectl's `-l` takes it. */
export function parseSelector(text: string): Requirement[] {
  const terms = text.match(/(?:[^,(]|\([^)]*\)?)+/g) ?? [];
  return terms.map((term) => {
    const [, not, key, sign, value, set, list] =
      /^(!?)([\w./-]+)(?:\s*(==?|!=)\s*([^\s=!()]*)|\s+(in|notin)\s*\(([^)]*)\))?$/.exec(term.trim()) ?? [];
    if (!key || (not && (sign || set))) {
      throw invalid(`${JSON.stringify(term)} is not a selector; write one like app=fw, tier!=edge or zone in (a,b)`);
    }
    if (!sign && !set) return { key, operator: not ? "DoesNotExist" : "Exists" };
    const values = list?.split(",").map((each) => each.trim()) ?? [value ?? ""];
    return { key, operator: sign === "!=" || set === "notin" ? "NotIn" : "In", values };
  });
}
