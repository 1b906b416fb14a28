import type { LiveEntry } from "./live-state.ts";

/* A live entry as the commands and the dashboard write it. */

const pairs = (record: object, separator: string): string =>
  Object.entries(record)
    .map((pair) => pair.join("="))
    .join(separator);

export function actionText({ action, actions }: LiveEntry): string {
  const calls = actions ?? (action ? [{ ...action, weight: 1 }] : []);
  return calls
    .map(
      ({ name, parameters, weight }) => `${weight > 1 ? `${weight} x ` : ""}${name}(${pairs(parameters ?? {}, ", ")})`,
    )
    .join(" | ");
}

export const matchText = ({ match }: LiveEntry): string => (match ? pairs(match, " ") || "*" : "(default)");
