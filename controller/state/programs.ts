import { type FleetError, invalid } from "../../base/fleet-error.ts";
import { BUILTIN_PREFIX, builtinProgram } from "../../p4/builtins.ts";
import { digestOf, isDigest, packProgram, unpackProgram } from "../../p4/program.ts";
import { examine, type ProgramFacts } from "./examine.ts";

export interface KnownProgram extends ProgramFacts {
  readonly digest: string;
  /** The program as it is stored and sent. */
  readonly packed: Uint8Array;
}

export const unknownDigest = (digest: string): FleetError =>
  invalid(`no program has the digest ${digest}; name its file instead`);

const builtins = new Map<string, KnownProgram>();

/** The programs that resources name, by digest. */
export class Programs {
  readonly #known = new Map<string, KnownProgram>();

  constructor(readonly packed = new Map<string, Uint8Array>()) {}

  add(packed: Uint8Array): void {
    this.packed.set(digestOf(packed), packed);
  }

  /** The program that a `p4File` or a digest names. One that is not valid is refused. */
  resolve(p4File: string): KnownProgram {
    const byDigest = this.#known.get(p4File);
    if (byDigest) return byDigest;
    if (p4File.startsWith(BUILTIN_PREFIX)) return this.#builtin(p4File);
    const digest = p4File.slice(p4File.lastIndexOf("@") + 1);
    if (!isDigest(digest)) {
      throw invalid(
        `the controller does not read ${p4File.slice(0, 200)} itself; apply the manifest with the p4fleet command`,
      );
    }
    const packed = this.packed.get(digest);
    if (!packed) throw unknownDigest(digest);
    const known = this.#known.get(digest) ?? { digest, packed, ...examine(unpackProgram(packed)) };
    this.#known.set(digest, known);
    return known;
  }

  /** Forgets every program but these, which must all be known. */
  keepOnly(digests: Pick<ReadonlySet<string>, "has" | "size">): void {
    if (digests.size === this.packed.size) return;
    for (const digest of this.packed.keys()) {
      if (digests.has(digest)) continue;
      this.packed.delete(digest);
      this.#known.delete(digest);
    }
  }

  fork(): Programs {
    const copy = new Programs(new Map(this.packed));
    for (const [digest, known] of this.#known) copy.#known.set(digest, known);
    return copy;
  }

  /** A builtin is kept like any other, so that an upgrade of p4fleet leaves running NFs as they are. */
  #builtin(p4File: string): KnownProgram {
    let known = builtins.get(p4File);
    if (!known) {
      const program = builtinProgram(p4File);
      const packed = packProgram(program);
      known = { digest: digestOf(packed), packed, ...examine(program) };
      builtins.set(p4File, known);
    }
    this.packed.set(known.digest, known.packed);
    this.#known.set(known.digest, known);
    return known;
  }
}
