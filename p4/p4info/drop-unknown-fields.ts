import type { DescMessage, Registry } from "@bufbuild/protobuf";

const TOKEN = /#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|\S/g;
const OPENERS = new Set(["{", "<", "["]);
const CLOSERS = new Set(["}", ">", "]"]);

/**
 * Removes from protobuf text the fields that `schema` does not have. P4Info grows with every
 * release of p4c, and the text parser refuses what it does not know. Bad syntax is left for it to report.
 * An Any in expanded form is emptied, unless `registry` has its type.
 */
export function dropUnknownFields(schema: DescMessage, text: string, registry: Registry): string {
  const tokens = (text.match(TOKEN) ?? []).filter((token) => !token.startsWith("#"));
  const kept: string[] = [];
  // The message that each open bracket holds; undefined for a map entry or a list, whose fields all stay.
  const open: (DescMessage | undefined)[] = [schema];
  let entered: DescMessage | undefined;
  for (let at = 0; at < tokens.length; at++) {
    const token = tokens[at] ?? "";
    const message = open.at(-1);
    if (OPENERS.has(token)) open.push(entered);
    if (CLOSERS.has(token)) open.pop();
    if (token !== ":") entered = undefined;
    if (message && isFieldName(token, tokens[at + 1])) {
      const field = message.fields.find(({ name }) => name === token);
      if (!field) {
        at = endOfValue(tokens, at + (tokens[at + 1] === ":" ? 2 : 1));
        continue;
      }
      entered = field.fieldKind === "map" ? undefined : field.message;
    }
    if (token === "[" && message?.typeName === "google.protobuf.Any") {
      open.pop();
      const afterName = endOfValue(tokens, at) + 1;
      entered = registry.getMessage(tokens[afterName - 2] ?? "");
      if (entered) kept.push(tokens.slice(at, afterName).join(""));
      at = entered ? afterName - 1 : endOfValue(tokens, afterName + (tokens[afterName] === ":" ? 1 : 0));
      continue;
    }
    kept.push(token);
  }
  return kept.join(" ");
}

function isFieldName(token: string, next: string | undefined): boolean {
  return /^[a-z_]\w*$/i.test(token) && (next === ":" || next === "{" || next === "<");
}

/** The position of the last token of the value that starts at `start`. */
function endOfValue(tokens: readonly string[], start: number): number {
  let depth = 0;
  for (let at = start; at < tokens.length; at++) {
    const token = tokens[at] ?? "";
    if (OPENERS.has(token)) depth++;
    if (CLOSERS.has(token)) depth--;
    if (depth <= 0) return at;
  }
  return tokens.length;
}
