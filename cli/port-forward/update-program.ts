import { FleetError, failedPrecondition } from "../../base/fleet-error.ts";
import { follow } from "../../client/follow.ts";
import { type FleetClient, list } from "../../client/rpc.ts";
import { complaintOf } from "../../client/waiting.ts";
import type { Preview } from "../../controller/engine/plan/dry-run.ts";
import { digestOf, type Program, packProgram } from "../../p4/program.ts";
import { conditionOf, isCurrentlyTrue } from "../../resources/conditions.ts";
import type { AnyResource, KindName } from "../../resources/kinds.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { notFound } from "../../resources/resource.ts";

const MAX_WAIT_MS = 120_000;

/** Gives one NF another program, as `apply` would. Its methods reject with a FleetError. */
export class ProgramUpdate {
  readonly digest: string;
  readonly #packed: Uint8Array;
  readonly #query: { kind: "NetworkFunction"; name: string; namespace: string };

  constructor(
    private readonly client: FleetClient,
    nf: { name: string; namespace: string },
    program: Program,
  ) {
    this.#packed = packProgram(program);
    this.digest = digestOf(this.#packed);
    this.#query = { kind: "NetworkFunction", ...nf };
  }

  /** Refuses what `apply` would refuse, and also a program that would take the NF off its switch for want of room. */
  async verify(): Promise<void> {
    const { name } = this.#query;
    const { pending }: Preview = JSON.parse(await this.#apply(true));
    const stuck = pending.find(({ workload }) => workload === name);
    if (stuck) throw new FleetError("resource_exhausted", `with this program ${name} would not run: ${stuck.reason}`);
  }

  /** Resolves when the NF runs the program. */
  async run(signal: AbortSignal): Promise<void> {
    await this.#apply(false);
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), MAX_WAIT_MS);
    let obstacle: string | undefined;
    try {
      for await (const { resources } of follow(this.client, this.#query, AbortSignal.any([signal, late.signal]))) {
        const [nf] = resources.values() as Iterable<NetworkFunction>;
        if (!nf) throw notFound(this.#query);
        if (this.#isRunBy(nf)) return;
        obstacle = complaintOf(nf);
      }
    } finally {
      clearTimeout(timer);
    }
    throw new FleetError(
      "deadline_exceeded",
      `the program is stored, but ${this.#query.name} does not run it yet: ${obstacle}`,
    );
  }

  #isRunBy(nf: NetworkFunction): boolean {
    const { metadata, spec, status } = nf;
    if (!spec.p4File.endsWith(this.digest))
      throw failedPrecondition(`${metadata.name} has been given yet another program`);
    if (status.loaded?.program === this.digest && isCurrentlyTrue(nf, "Ready")) return true;
    const ready = conditionOf(nf, "Ready");
    const isJudged = ready?.observedGeneration === metadata.generation && status.placement?.program === this.digest;
    if (status.phase === "Failed" || (isJudged && ready?.reason === "Refused"))
      throw failedPrecondition(`the program is stored, but ${metadata.name} does not run it: ${complaintOf(nf)}`);
    return false;
  }

  /** Gives a dry run's plan. */
  async #apply(dryRun: boolean): Promise<string> {
    const [nf] = await list(this.client, this.#query);
    if (!nf) throw notFound(this.#query);
    const { name, namespace, labels, annotations, ownerReferences } = nf.metadata;
    if (ownerReferences?.length) {
      throw failedPrecondition(
        `this is not the program that ${name} runs, and that belongs to ${await this.#ownerOf(nf)}; ` +
          'change the p4File there with "p4fleet apply", and then push again',
      );
    }
    const manifest = {
      apiVersion: "p4fleet/v1",
      kind: nf.kind,
      metadata: { name, namespace, labels, annotations },
      spec: { ...nf.spec, p4File: `pushed@${this.digest}` },
    };
    return (await this.client.apply({ resources: [JSON.stringify(manifest)], programs: [this.#packed], dryRun })).plan;
  }

  /** The resource that a user wrote, which may own the NF through others. */
  async #ownerOf(resource: AnyResource): Promise<string> {
    const [reference] = resource.metadata.ownerReferences ?? [];
    const query = reference && {
      kind: reference.kind as KindName,
      name: reference.name,
      namespace: this.#query.namespace,
    };
    const [owner] = query ? await list(this.client, query) : [];
    return owner ? this.#ownerOf(owner) : `${resource.kind} ${resource.metadata.name}`;
  }
}
