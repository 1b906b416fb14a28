import { Option } from "commander";
import { type DestinationStream, destination, type Logger, pino } from "pino";
import { escapeControls } from "../base/terminal.ts";

export const logLevelFlag = (): Option =>
  new Option("--log-level <level>", "the least severe level to log")
    .choices(["debug", "info", "warn", "error", "silent"])
    .default("info");

/** Logs JSON lines to standard error. The lines of one tick share a write, since one commit may log thousands. */
export function createLog(name: string, level: string): Logger {
  // Lines that a full disk refuses are dropped, with the stream that would hold on to them.
  const open = (): DestinationStream =>
    destination({ dest: 2, sync: true }).on("error", () => {
      output = open();
    });
  let output = open();
  const lines: string[] = [];
  const flush = (): unknown => lines.length > 0 && output.write(escapeControls(lines.splice(0).join("")));
  const write = (line: string): void => {
    if (lines.push(line) === 1) queueMicrotask(flush);
  };
  process.once("exit", flush);
  return pino({ name, level, base: { pid: process.pid } }, { write });
}
