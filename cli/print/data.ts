import { Document, visit } from "yaml";
import { escapeControls, hasControls } from "../../base/terminal.ts";

/** A value as text that reads back as the same value, and that is safe on a terminal. */
export function formatData(value: unknown, format: "json" | "yaml"): string {
  if (format === "json") return escapeControls(JSON.stringify(value, undefined, 2));
  const document = new Document(value, { aliasDuplicateObjects: false });
  // YAML has escapes only within double quotes.
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value === "string" && hasControls(node.value)) node.type = "QUOTE_DOUBLE";
    },
  });
  return escapeControls(document.toString({ lineWidth: 0 })).trimEnd();
}
