import { same } from "../../base/same.ts";
import type { Detour } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { type DetourWatch, watchDetour } from "./detour-watch.ts";
import { type DetourProbe, encodeDetourProbe, encodeProbe, encodeSelect } from "./frame.ts";
import type { LinkWatch } from "./link-watch.ts";

/** A SELECT that has not come back is sent again after this long. */
const RESEND_MS = 25;
/** A COMMIT clears the selection, so during a push that of a detour is repeated this often. */
const PUSH_RESEND_MS = 2;

export interface ProtectionParts {
  readonly port: number;
  readonly link: LinkWatch;
  /** Marks the agent's own probes. */
  readonly token: string;
  nextSequence(): number;
  send(packet: Uint8Array): void;
  /** Sends a PING over the link itself. */
  ping(): void;
  /** Says that `report` has changed. */
  onChange(): void;
}

/**
 * Switches one link's packets to its detour and back, through the CPU port alone, so it waits for neither the
 * controller, the disk nor a table write. It switches the far end too, whose agent may be busy or dead.
 */
export class Protection {
  #laid: { readonly detour: Detour; readonly watch: DetourWatch } | undefined;
  /** What has been selected, and when last. `awaited` is the number of its first SELECT, until that or a later one is back. */
  #selected: { isDetour: boolean; sentMs: number; awaited: number | undefined } | undefined;
  #reported = { detour: 0, detoured: false };
  #detouredAtMs = Number.NEGATIVE_INFINITY;

  constructor(private readonly parts: ProtectionParts) {}

  get id(): number | undefined {
    return this.#laid?.detour.id;
  }

  get report(): { readonly detour: number; readonly detoured: boolean } {
    return this.#reported;
  }

  /** When the link's packets were last known to take the detour. */
  get detouredAtMs(): number {
    return this.#detouredAtMs;
  }

  get hasFallenSilent(): boolean {
    return this.#laid?.watch.hasFallenSilent() ?? false;
  }

  /** When `tick` next has something to send. */
  dueAtMs(isPushing: boolean): number {
    const selected = this.#selected;
    if (isPushing && selected?.isDetour) return selected.sentMs + Math.max(PUSH_RESEND_MS, this.parts.link.delayMs());
    const resendAtMs =
      selected?.awaited === undefined ? Infinity : selected.sentMs + RESEND_MS + this.parts.link.delayMs();
    return Math.min(resendAtMs, this.#laid?.watch.checkAtMs() ?? (selected ? Infinity : 0));
  }

  /** Takes the detour that the fabric now has entries for, if any. */
  lay(detour: Detour | undefined, nowMs: number): void {
    if (same(detour, this.#laid?.detour)) return;
    this.#laid = detour && { detour, watch: watchDetour(this.parts.link, nowMs) };
    this.doubt();
  }

  /** Has the selection made again, at both ends, because either may have lost it or kept an old one. */
  doubt(): void {
    this.#selected = undefined;
  }

  tick(nowMs: number): void {
    const { link, ping } = this.parts;
    const watch = this.#laid?.watch;
    if (watch && watch.checkAtMs() <= nowMs) {
      if (link.silence()) ping();
      watch.checked(this.#sendThrough("check"), nowMs);
    }
    // A detour is selected again and again, since a relink at either end clears that.
    this.#select(nowMs, this.#selected?.awaited !== undefined || watch?.isWanted() === true);
  }

  onEcho(nowMs: number): void {
    this.#laid?.watch.echoed(nowMs);
    this.#select(nowMs);
  }

  /** `graceMs` is as for `DetourWatch.replied`. */
  onDetourProbe({ kind, token, number }: DetourProbe, nowMs: number, graceMs: number): void {
    if (kind === "take") this.#laid?.watch.take("far end");
    else if (token === this.parts.token) this.#laid?.watch.replied(number, nowMs, graceMs);
    this.#select(nowMs);
  }

  onNoCarrier(nowMs: number): void {
    this.#laid?.watch.take("carrier");
    this.#select(nowMs, true);
  }

  onSelected(sequence: number): void {
    if (this.#selected && sequence >= (this.#selected.awaited ?? 0)) this.#selected.awaited = undefined;
  }

  /** Sends the selection if it has changed, or `again`. The far end is told of a detour only while the link is at fault. */
  #select(nowMs: number, again = false): void {
    const { port, token, send, nextSequence, onChange } = this.parts;
    const { detour, watch } = this.#laid ?? {};
    const isDetour = watch ? watch.isWanted() : false;
    if (isDetour !== undefined && (again || isDetour !== this.#selected?.isDetour)) {
      const number = nextSequence();
      const awaited = isDetour === this.#selected?.isDetour ? this.#selected.awaited : number;
      this.#selected = { isDetour, sentMs: nowMs, awaited };
      send(encodeSelect({ port, token, number }, isDetour ? detour : undefined));
      if (!isDetour) send(encodeProbe({ kind: "restore", port, token: "", number: 0 }));
      else if (watch?.isCut()) this.#sendThrough("take");
    }
    if (isDetour) this.#detouredAtMs = nowMs;
    const report = { detour: (watch?.works() && detour?.id) || 0, detoured: isDetour ?? false };
    if (report.detour === this.#reported.detour && report.detoured === this.#reported.detoured) return;
    this.#reported = report;
    onChange();
  }

  #sendThrough(kind: DetourProbe["kind"]): number {
    const { token, send, nextSequence } = this.parts;
    const number = nextSequence();
    send(encodeDetourProbe({ kind, id: this.id ?? 0, token, number }));
    return number;
  }
}
