import { Option } from "commander";
import { destination, type Logger, pino } from "pino";

export const logLevelFlag = (): Option =>
  new Option("--log-level <level>", "the least severe level to log")
    .choices(["debug", "info", "warn", "error", "silent"])
    .default("info");

/** Logs JSON lines to standard error. */
export function createLog(name: string, level: string): Logger {
  return pino({ name, level, base: { pid: process.pid } }, destination({ dest: 2, sync: true }));
}
