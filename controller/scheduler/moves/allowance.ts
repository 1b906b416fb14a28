/** How often something costly may be done: `burst` times at once, and then once in each `intervalMs` of the fleet's clock. */
export interface Allowance {
  readonly burst: number;
  readonly intervalMs: number;
}

/** When it may next be done, if it has just been, and could be from `allowedAtMs`. This is a token bucket in one number. */
export function nextAllowedMs(
  { burst, intervalMs }: Allowance,
  allowedAtMs: number | undefined,
  nowMs: number,
): number {
  return Math.max(allowedAtMs ?? -Infinity, nowMs - (burst - 1) * intervalMs) + intervalMs;
}
