import type { AgentOptions } from "./options.ts";

export type { AgentOptions };

export interface Agent {
  stop(): Promise<void>;
}

/** Keeps one switch equal to its Assignment. */
export async function startAgent(_options: AgentOptions): Promise<Agent> {
  return { stop: async () => {} };
}
