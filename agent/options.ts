import type { Logger } from "pino";

export interface AgentOptions {
  /** The P4Target that this agent speaks for. */
  name: string;
  /** `address` is `http://HOST:PORT`, and `token` is the join token. */
  controller: { address: string; token: string };
  switch: { address: string; deviceId: bigint; electionId?: bigint; tls?: { ca?: Buffer; cert?: Buffer; key?: Buffer } };
  dataDir: string;
  log: Logger;
  slots?: number;
  capacity?: Record<string, number>;
  labels?: Record<string, string>;
  mode?: "shared" | "dedicated";
  driver?: string;
  arch?: string;
  overwrite?: boolean;
  ports?: number[];
  cpuPort?: number;
}
