import { z } from "zod";
import type { Condition } from "./conditions.ts";
import type { Kind } from "./kind.ts";
import { mtu, switchPort } from "./port.ts";
import type { Resource } from "./resource.ts";

const spec = z.strictObject({ port: switchPort, mtu: mtu.optional() });

export type Endpoint = Resource<"Endpoint", z.infer<typeof spec>, { readonly conditions: readonly Condition[] }>;

export const endpoint: Kind<Endpoint> = {
  aliases: ["endpoint", "ep"],
  namespaced: true,
  spec,
  status: { conditions: [] },
};
