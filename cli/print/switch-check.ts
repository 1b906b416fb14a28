import { readFileSync } from "node:fs";
import type { Finding } from "../../agent/check/findings.ts";
import { packagePath } from "../../base/package-path.ts";
import { formatData } from "./data.ts";
import { formatTable } from "./table.ts";

export interface SwitchCheck {
  readonly switch: string;
  readonly deviceId: string;
  readonly driver: string;
  readonly findings: readonly Finding[];
}

/** The report of `agent --check`. It starts with the versions that whoever is sent it would ask for. */
export function formatSwitchCheck(check: SwitchCheck, format: "json" | "yaml" | undefined): string {
  const { version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  const host = `Node.js ${process.versions.node} on ${process.platform} ${process.arch}`;
  if (format) return formatData({ p4fleet: version, host, ...check }, format);
  const rows = check.findings.map(({ step, outcome, detail }) => [step, outcome, detail]);
  return [
    `p4fleet ${version}, ${host}`,
    `switch ${check.switch}, device ${check.deviceId}, driver ${check.driver}`,
    "",
    formatTable([["CHECK", "RESULT", "DETAIL"], ...rows]),
    "",
    "Nothing was pushed or written. This report has names and counts from the pipeline, and none of its entries.",
  ].join("\n");
}
