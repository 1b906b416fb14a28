import { expireEvent } from "./event.ts";
import type { Reconciler } from "./reconciler.ts";

export const RECONCILERS: readonly Reconciler[] = [expireEvent];
