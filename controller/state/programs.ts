import { type FleetError, invalid } from "../../base/fleet-error.ts";
import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import { validatePipeline } from "../../bmv2/json/validate.ts";
import { linkObstacles } from "../../bmv2/link/obstacles.ts";
import { truncates } from "../../bmv2/link/truncate.ts";
import { BUILTIN_PREFIX, builtinProgram } from "../../p4/builtins.ts";
import { digestOf, isDigest, type Program, packProgram, unpackProgram } from "../../p4/program.ts";
import { ARCH_OF_CHIP, packingOf } from "../../p4/tofino-packing.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";

export interface KnownProgram extends ProgramFacts {
  readonly digest: string;
  /** The program as it is stored and sent. */
  readonly packed: Uint8Array;
}

export const unknownDigest = (digest: string): FleetError =>
  invalid(`no program has the digest ${digest}; name its file instead`);

/** The digest in a `p4File` of the form FILE@DIGEST. Text with no @, such as a bare digest, is returned whole. */
export const digestPartOf = (p4File: string): string => p4File.slice(p4File.lastIndexOf("@") + 1);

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
    const digest = digestPartOf(p4File);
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

  /** Takes over what a fork has found out about the programs that both have. */
  learnFrom(fork: Programs): void {
    for (const [digest, known] of fork.#known)
      if (this.packed.has(digest) && !this.#known.has(digest)) this.#known.set(digest, known);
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

export const V1MODEL = "v1model";

/** What placing a program depends on. */
export interface ProgramFacts {
  readonly p4info: P4Info;
  readonly arch: string;
  readonly tableEntries: number;
  readonly registerBits: number;
  /** Why it cannot share a switch. Empty when it can. */
  readonly obstacles: readonly string[];
  /** Whether it calls `truncate`, which the first release's agents cannot link. */
  readonly truncates?: boolean;
}

/** Reads a program's needs, and refuses one that would crash BMv2. Other targets' programs are opaque. */
export function examine({ p4info, deviceConfig }: Program): ProgramFacts {
  const packing = packingOf(deviceConfig);
  // What bf-p4c compiles runs on one chip, whichever architecture it is written for.
  const arch =
    (packing.kind === "build" && ARCH_OF_CHIP.get(packing.build.chipFamily)) || p4info.pkgInfo?.arch || V1MODEL;
  const tableEntries = p4info.tables.reduce(
    (sum, { size, isConstTable }) => sum + (isConstTable ? 0 : Number(size)),
    0,
  );
  if (arch !== V1MODEL || !mayBeJson(deviceConfig)) {
    const registerBits = p4info.registers.reduce((sum, { size, typeSpec }) => {
      const bits = typeSpec?.typeSpec.case === "bitstring" ? typeSpec.typeSpec.value.typeSpec.value : undefined;
      return sum + size * (bits && "bitwidth" in bits ? bits.bitwidth : 64);
    }, 0);
    return { p4info, arch, tableEntries, registerBits, obstacles: ["it is not v1model compiled for BMv2"] };
  }
  const json = parseBmv2Json(deviceConfig);
  validatePipeline(json, p4info);
  const registerBits = json.register_arrays.reduce((sum, { size, bitwidth }) => sum + size * bitwidth, 0);
  return { p4info, arch, tableEntries, registerBits, obstacles: linkObstacles(json), truncates: truncates(json) };
}

/** Text of any sort is taken for an attempt at JSON, so that a wrong or cut file is refused and not pushed. */
function mayBeJson(bytes: Uint8Array): boolean {
  return bytes.subarray(0, 512).every((byte) => byte >= 0x20 || byte === 0x09 || byte === 0x0a || byte === 0x0d);
}
