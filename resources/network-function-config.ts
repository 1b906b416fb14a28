import { type EntriesConfig, entriesConfig } from "../p4/entries/config.ts";
import type { Condition } from "./conditions.ts";
import type { Kind } from "./kind.ts";
import type { Resource } from "./resource.ts";

export type NetworkFunctionConfig = Resource<
  "NetworkFunctionConfig",
  EntriesConfig,
  { readonly conditions: readonly Condition[] }
>;

/** On a config that the controller has made of another's earlier entries: the digest of the program that they are for. */
export const RETAINED_FOR = "p4fleet/retained-for";

/** The CLI turns a `runtimeFile` into these fields before it sends them. */
export const networkFunctionConfig: Kind<NetworkFunctionConfig> = {
  aliases: ["nfconfig", "nfc", "config"],
  namespaced: true,
  spec: entriesConfig,
  status: { conditions: [] },
  inIml: true,
};
