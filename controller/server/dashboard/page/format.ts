/** A class of style.css. */
export type Tone = "idle" | "light" | "busy" | "full" | "booked";

const TONES = new Map<string, Tone>([
  ...["Running", "Active", "Ready", "Up"].map((phase): [string, Tone] => [phase, "light"]),
  ["Standby", "booked"],
  ...["Pending", "Silent", "Detoured"].map((phase): [string, Tone] => [phase, "busy"]),
  ...["Failed", "Down", "Not ready"].map((phase): [string, Tone] => [phase, "full"]),
]);

export const toneOf = (phase: string): Tone => TONES.get(phase) ?? "idle";

export function formatRate(mbps: number): string {
  const [scale, unit] = mbps >= 1000 ? [1e-3, "Gbps"] : mbps >= 1 || mbps === 0 ? [1, "Mbps"] : [1000, "kbps"];
  return `${Number((mbps * scale).toPrecision(3))}\u00a0${unit}`;
}

export function formatAge(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "now";
  return minutes < 60
    ? `${minutes}m`
    : minutes < 2880
      ? `${Math.floor(minutes / 60)}h`
      : `${Math.floor(minutes / 1440)}d`;
}

export const counted = (count: number, noun: string, plural = `${noun}s`): string =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
