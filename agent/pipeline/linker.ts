import { extname } from "node:path";
import Tinypool from "tinypool";
import type * as Thread from "./linker-thread.ts";

let pool: Tinypool | undefined;

/** A thread does not inherit the loader that runs the source, as in tests and benches. */
const sourceLoader = (): string =>
  `data:text/javascript,(await import("${import.meta.resolve("tsx/esm/api")}")).register()`;

/**
 * Checks or links programs in another thread, which all the agents of a process share. That work takes up to a fifth of
 * a second, and probes, detours and NFs' packet I/O must not wait for it.
 */
export function runLinker<Task extends keyof typeof Thread>(
  name: Task,
  input: Parameters<(typeof Thread)[Task]>[0],
): Promise<ReturnType<(typeof Thread)[Task]>> {
  const extension = extname(import.meta.url);
  pool ??= new Tinypool({
    filename: new URL(`linker-thread${extension}`, import.meta.url).href,
    minThreads: 1,
    maxThreads: 1,
    execArgv: extension === ".ts" ? ["--import", sourceLoader()] : [],
  });
  return pool.run(input, { name });
}
