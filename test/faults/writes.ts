import { FleetError } from "../../base/fleet-error.ts";
import { type FleetClient, list } from "../../client/rpc.ts";
import type { KindName } from "../../resources/kinds.ts";
import { config } from "../support/manifests.ts";
import type { Journal } from "./journal.ts";
import type { Edit, Manifest } from "./workload.ts";

const ANSWER_MS = 20_000;
const ABSENT = "absent";
const RECEIPT = "NetworkFunctionConfig";

const keyOf = ({ kind, metadata }: { kind: string; metadata: { name: string } }) => `${kind}/${metadata.name}`;

/**
 * Writes, and remembers what the store may hold. Each write stamps its resources, and adds receipts that
 * nothing overwrites. One that was not acknowledged may take effect at any time, but only as a whole.
 */
export class Writes {
  acknowledged = 0;
  unanswered = 0;
  readonly #promised = new Map<string, string>();
  readonly #possible = new Map<string, Set<string>>();
  #receipts: Manifest[][] = [];
  #serial = 0;

  constructor(
    private readonly client: FleetClient,
    private readonly journal: Journal,
  ) {}

  /** Resolves to whether it was acknowledged. */
  apply(manifests: readonly Manifest[], receiptCount = 2): Promise<boolean> {
    const stamp = `write${++this.#serial}`;
    const receipts = Array.from({ length: receiptCount }, (_, at) => config(`${stamp}-${at}`, { tables: {} }));
    this.#receipts.push(receipts);
    const all = [...manifests, ...receipts];
    const resources = all.map((each) =>
      JSON.stringify({ ...each, metadata: { ...each.metadata, annotations: { stamp } } }),
    );
    return this.#record(all, stamp, this.client.apply({ resources }, { timeoutMs: ANSWER_MS }));
  }

  delete(manifests: readonly Manifest[]): Promise<boolean> {
    const references = manifests.map(({ kind, metadata }) => ({ kind, name: metadata.name }));
    const call = this.client.delete({ references, ignoreNotFound: true }, { timeoutMs: ANSWER_MS });
    return this.#record(manifests, ABSENT, call);
  }

  make({ verb, manifest }: Edit, receiptCount: number): Promise<boolean> {
    return verb === "apply" ? this.apply([manifest], receiptCount) : this.delete([manifest]);
  }

  /** Compares the store with what was acknowledged. No write may be under way. */
  async audit(): Promise<void> {
    const kinds = new Set([RECEIPT, ...[...this.#promised.keys()].map((key) => key.split("/")[0])]);
    const stored = await Promise.all([...kinds].map((kind) => list(this.client, { kind: kind as KindName })));
    const stamps = new Map(stored.flat().map((each) => [keyOf(each), each.metadata.annotations?.stamp]));
    for (const [key, promised] of this.#promised) {
      const found = stamps.get(key) ?? ABSENT;
      if (found !== promised && !this.#possible.get(key)?.has(found))
        this.journal.violate(`an acknowledged write was lost: ${key} is ${found}, not ${promised}`);
    }
    for (const receipts of this.#receipts) {
      const found = receipts.filter((each) => stamps.has(keyOf(each))).length;
      if (found > 0 && found < receipts.length)
        this.journal.violate(`only part of the apply of ${keyOf(receipts[0])} was stored`);
    }
  }

  /** Later audits check that they stay deleted. */
  async discardReceipts(): Promise<void> {
    if (!(await this.delete(this.#receipts.flat()))) throw new Error("the controller did not answer");
    this.#receipts = [];
  }

  async #record(manifests: readonly Manifest[], stamp: string, call: Promise<unknown>): Promise<boolean> {
    const keys = manifests.map(keyOf);
    try {
      await call;
      for (const key of keys) this.#promised.set(key, stamp);
      this.journal.note("suite", `${keys[0]} is ${stamp}`);
      this.acknowledged++;
      return true;
    } catch (error) {
      if (!(error instanceof FleetError && error.code === "unavailable"))
        this.journal.violate(`a valid write was refused: ${error}`);
      for (const key of keys) this.#possible.set(key, (this.#possible.get(key) ?? new Set<string>()).add(stamp));
      this.journal.note("suite", `${keys[0]} may be ${stamp}: ${error}`);
      this.unanswered++;
      return false;
    }
  }
}
