import { existsSync, readFileSync } from "node:fs";
import type { LabStatus } from "../../cli/lab/status.ts";

function commandOf(pid: number | undefined): string {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8");
  } catch {
    return "";
  }
}

/** Notes a lab's processes, interfaces and namespaces, and gives a way to list those that the kernel still has. */
export function tracesOf({ parts, hosts, links }: LabStatus): () => string[] {
  const running = parts.map(({ name, pid }) => ({ name, pid, command: commandOf(pid) }));
  return () => [
    ...running.filter(({ pid, command }) => command !== "" && commandOf(pid) === command).map(({ name }) => name),
    ...links.map((link) => `/sys/class/net/${link.interface}`).filter(existsSync),
    ...hosts.map(({ namespace }) => `/var/run/netns/${namespace}`).filter(existsSync),
  ];
}
