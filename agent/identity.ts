import { randomUUID } from "node:crypto";
import { readFileSync, readlinkSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { resolve } from "node:path";
import { digestOf } from "../p4/program.ts";
import type { AgentIdentity } from "../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Settings } from "./options.ts";
import type { Fields } from "./status.ts";

export type Identity = Fields<AgentIdentity>;

/** What tells this agent from one that was started from a copy of its folder, and so has its credential. */
export function identify({ dataDir, switch: { address } }: Settings): Identity {
  const [host, path] = [hostname(), resolve(dataDir)];
  const [boot, network] = [bootId(), fromProc(() => readlinkSync("/proc/self/ns/net"))];
  return {
    process: randomUUID(),
    folder: shortDigest(host, path, statSync(path).ino),
    lockScope: boot && network ? shortDigest(boot, network) : "",
    label: `on ${host}, with folder ${path} and switch ${address}`,
  };
}

/** Changes whenever the host starts. Only Linux has one. */
export const bootId = (): string | undefined =>
  fromProc(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim());

const shortDigest = (...parts: unknown[]): string => digestOf(JSON.stringify(parts)).slice(-16);

function fromProc(read: () => string): string | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
