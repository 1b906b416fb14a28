import { rollOut } from "../workloads/deployment.ts";
import { keepReplicas } from "../workloads/replica-set.ts";
import { expireEvent } from "./event.ts";
import type { Reconciler } from "./reconciler.ts";

export const RECONCILERS: readonly Reconciler[] = [expireEvent, rollOut, keepReplicas];
