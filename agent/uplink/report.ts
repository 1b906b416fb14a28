import { availableParallelism, totalmem } from "node:os";
import { hostUsage } from "../host-usage.ts";
import type { Parts } from "../parts.ts";
import type { Controller } from "./client.ts";

const REPORT_MS = 2000;
const TIMEOUT_MS = 10_000;

/** Reports now, at each change and every two seconds, until `signal` aborts. It rejects if two reports in a row fail. */
export async function keepReporting(controller: Controller, parts: Parts, signal: AbortSignal): Promise<void> {
  const { settings, mode, status, prober } = parts;
  const { arch, driverName, labels, slots, capacity } = settings;
  const description = {
    arch,
    ...mode.describe(settings),
    driver: driverName,
    switchAddress: settings.switch.address,
    deviceId: settings.switch.deviceId,
    labels,
    capacity: { cpu: availableParallelism(), memory: totalmem(), slots, ...capacity },
  };
  async function report(): Promise<void> {
    const current = status.current();
    const request = { description, ...current, ports: prober.ports(), usage: hostUsage() };
    await controller.report(request, { signal, timeoutMs: TIMEOUT_MS });
    status.delivered(current.notices);
  }
  while (!signal.aborted) {
    // A kept-alive connection may have been closed just as it was used.
    await report().catch(report);
    await status.changed.sleep(REPORT_MS, signal);
  }
}
