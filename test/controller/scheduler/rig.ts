import { readFileSync } from "node:fs";
import { packagePath } from "../../../base/package-path.ts";
import { readP4Info } from "../../../p4/p4info/read.ts";
import { digestOf, packProgram } from "../../../p4/program.ts";
import { conditionOf, withStatus } from "../../../resources/conditions.ts";
import type { P4TargetStatus } from "../../../resources/p4-target.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { Rig } from "../workloads/rig.ts";

export const policy = (rules: object[], more: object = {}, name = "rules") =>
  manifest("SchedulingPolicy", name, { rules, ...more });

export const rule = (target: string, effect: unknown, condition: unknown = "all") => ({ target, effect, condition });

export const typed = (name: string, types: string, spec: object = {}) => ({
  ...nf(name, spec),
  metadata: { name, annotations: { "business.workload/type": types } },
});

export const wanting = (requests: object) => ({ resources: { requests } });

export class SchedulerRig extends Rig {
  /** Where NFs are, with "-" for each that has no place. */
  where = (...names: string[]): string[] => names.map((name) => this.#function(name).status.placement?.target ?? "-");

  why = (name: string): string | undefined => conditionOf(this.#function(name), "Scheduled")?.message;

  /** Changes what a target's agent says of it. */
  async describe(name: string, status: Partial<P4TargetStatus>): Promise<void> {
    this.fleet.put(withStatus(this.get("P4Target", name), status));
    await this.settle();
  }

  /** The `p4File` of a program that has registers. */
  stateful(): string {
    return this.#upload("test/programs/compiled/stateful");
  }

  /** The `p4File` of a program that calls `truncate`. */
  truncating(): string {
    return this.#upload("test/programs/compiled/truncating");
  }

  /** The `p4File` of a program that cannot be linked. */
  opaque(arch = "v1model"): string {
    return this.#upload("p4/programs/compiled/wire", arch, new Uint8Array([0, 1, 2]));
  }

  #upload(stem: string, arch?: string, bytes?: Uint8Array): string {
    const p4info = readP4Info(readFileSync(packagePath(`${stem}.p4info.txtpb`)));
    if (arch && p4info.pkgInfo) p4info.pkgInfo.arch = arch;
    const packed = packProgram({ p4info, deviceConfig: bytes ?? readFileSync(packagePath(`${stem}.json`)) });
    this.fleet.programs.add(packed);
    return `program@${digestOf(packed)}`;
  }

  #function(qualified: string) {
    const [name = "", namespace] = qualified.split("/").reverse();
    return this.get("NetworkFunction", name, namespace);
  }
}
