import { loadManifests } from "../input/manifests.ts";
import type { EntryConfig } from "../p4/entries/config.ts";
import type { ApplyResponse } from "../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { KindName, ResourceOf } from "../resources/kinds.ts";
import { DEFAULT_NAMESPACE, type Labels } from "../resources/resource.ts";
import { findAccess } from "./find-access.ts";
import { follow } from "./follow.ts";
import { cellsIn, readRegisters, selectionOf } from "./registers.ts";
import { connectTo, list, resultsOf } from "./rpc.ts";
import { unplacedFunctions, waitUntilInEffect } from "./waiting.ts";

/* The package's one export. All that is here must keep working in every later release. */

export type Kind = KindName;
export type Resource<K extends Kind = Kind> = ResourceOf<K>;

/** Fields that have defaults may be left out, and the controller checks the rest. */
type Written<T> = T extends readonly (infer Item)[]
  ? readonly Written<Item>[]
  : T extends object
    ? { readonly [K in keyof T]?: Written<T[K]> }
    : T;

type WrittenKind = Exclude<Kind, "Event" | "ServiceGraphRevision">;

export type Manifest = {
  [K in WrittenKind]: {
    readonly apiVersion: "p4fleet/v1";
    readonly kind: K;
    readonly metadata: { name: string; namespace?: string; labels?: Labels; annotations?: Labels };
    readonly spec: Written<Resource<K>["spec"]>;
  };
}[WrittenKind];

export interface ApplyOptions {
  /** Resolve only when the switches hold what was applied, or reject after this long. */
  readonly waitMs?: number;
  /** Reject as "failed_precondition" if a manifest came from `get`, and its spec has been edited since. */
  readonly ifUnchanged?: boolean;
}

/** An entry of a table, as it is written in a config. */
export type TableEntry = Written<Pick<EntryConfig, "match" | "priority" | "action" | "actions" | "meter">>;

export interface ApplyResult {
  readonly results: readonly { kind: string; namespace: string | undefined; name: string; outcome: string }[];
  readonly warnings: readonly string[];
}

export interface RegisterCell {
  /** The register's alias: its shortest unique name. */
  readonly register: string;
  readonly index: number;
  /** Negative only in a signed register. */
  readonly value: bigint;
}

/** Without a register it selects all of an NF's, and without an index every cell. */
export interface RegisterSelection {
  /** Its full name, or any unique dotted suffix of that. */
  readonly register?: string;
  readonly index?: number;
}

/** A call that fails rejects with an Error whose `code` is gRPC's, such as "invalid_argument". */
export interface Client {
  /** Stores all of the manifests or none. A `p4File` must be a builtin, or a digest that has been uploaded. */
  apply(manifests: readonly Manifest[], options?: ApplyOptions): Promise<ApplyResult>;
  /** Does what `p4fleet apply -f` does, so `p4File` may take any form. */
  applyFiles(paths: readonly string[], options?: ApplyOptions): Promise<ApplyResult>;
  /**
   * Adds an entry to a table of a config, as the config is when the call arrives, so no one else's edit is lost. If the
   * table has that match and priority with another action, it rejects as "already_exists".
   */
  addEntry(
    config: string,
    table: string,
    entry: TableEntry,
    options?: Pick<ApplyOptions, "waitMs">,
  ): Promise<ApplyResult>;
  /** Deletes the entry with this match and priority in the same way, or rejects as "not_found". */
  deleteEntry(
    config: string,
    table: string,
    entry: Pick<TableEntry, "match" | "priority">,
    options?: Pick<ApplyOptions, "waitMs">,
  ): Promise<ApplyResult>;
  get<K extends Kind>(kind: K, name: string): Promise<Resource<K> | undefined>;
  list<K extends Kind>(kind: K, options?: { selector?: string }): Promise<Resource<K>[]>;
  /** Yields the whole list now and after each change, through restarts of the controller, until the loop is left. */
  watch<K extends Kind>(kind: K, options?: { selector?: string; signal?: AbortSignal }): AsyncIterable<Resource<K>[]>;
  delete(kind: Kind, name: string): Promise<void>;
  /** The selected cells that are not zero. `nf` is an NF's name, or `deploy/NAME` for a Deployment's one replica. */
  readRegisters(nf: string, selection?: RegisterSelection): Promise<RegisterCell[]>;
  /**
   * Gives a value to one cell of a register, or to all of them. Text is read as in a config, so it may be an address.
   * A write is sent once: if it rejects as "unavailable", it may or may not have been made.
   */
  writeRegister(
    nf: string,
    write: RegisterSelection & { readonly register: string; readonly value: bigint | number | string },
  ): Promise<void>;
  /** Sets the selected cells to zero. It is sent once, as a write is. */
  resetRegisters(nf: string, selection?: RegisterSelection): Promise<void>;
}

/** `config` is found as the command finds it. The client works in one namespace: by default the file's, or `default`. */
export function connect(options: { config?: string; namespace?: string } = {}): Client {
  const access = findAccess(options.config, "admin.json");
  const namespace = options.namespace ?? access.namespace ?? DEFAULT_NAMESPACE;
  const client = connectTo(access);

  async function apply(
    manifests: readonly object[],
    programs: Uint8Array[],
    { waitMs, ifUnchanged }: ApplyOptions = {},
  ): Promise<ApplyResult> {
    const resources = manifests.map((manifest) => JSON.stringify(manifest));
    return finish(await client.apply({ resources, programs, ifUnchanged }), waitMs);
  }

  async function editConfig(name: string, edit: object, { waitMs }: ApplyOptions = {}): Promise<ApplyResult> {
    const references = [{ kind: "NetworkFunctionConfig", name, namespace }];
    return finish(await client.edit({ references, edit: JSON.stringify(edit) }), waitMs);
  }

  async function finish(answer: Pick<ApplyResponse, "results" | "warnings">, waitMs?: number): Promise<ApplyResult> {
    const results = resultsOf(answer);
    const warnings = [...answer.warnings, ...(await unplacedFunctions(client, results))];
    if (waitMs !== undefined) await waitUntilInEffect(client, results, waitMs, (message) => warnings.push(message));
    return { results, warnings };
  }

  return {
    apply: (manifests, how) =>
      apply(
        manifests.map((each) => ({ ...each, metadata: { namespace, ...each.metadata } })),
        [],
        how,
      ),
    async applyFiles(paths, how) {
      const { manifests, programs, warnings, locate } = await loadManifests(paths, options);
      const applied = await apply(manifests, programs, how).catch((error: unknown) => Promise.reject(locate(error)));
      return { ...applied, warnings: [...warnings, ...applied.warnings] };
    },
    addEntry: (config, table, entry, how) => editConfig(config, { verb: "addEntry", table, entry }, how),
    // A whole entry may be given, as it was to addEntry.
    deleteEntry: (config, table, entry, how) => {
      const key = { ...entry, action: undefined, actions: undefined, meter: undefined };
      return editConfig(config, { verb: "deleteEntry", table, entry: key }, how);
    },
    get: async (kind, name) => (name ? (await list(client, { kind, name, namespace }))[0] : undefined),
    list: (kind, { selector } = {}) => list(client, { kind, namespace, selector }),
    async *watch<K extends Kind>(
      kind: K,
      { selector, signal = new AbortController().signal }: { selector?: string; signal?: AbortSignal } = {},
    ) {
      for await (const { resources } of follow(client, { kind, namespace, selector }, signal))
        yield [...resources.values()] as Resource<K>[];
    },
    async delete(kind, name) {
      await client.delete({ references: [{ kind, name, namespace }] });
    },
    readRegisters: async (nf, cells) => cellsIn(await readRegisters(client, selectionOf(nf, namespace, cells))),
    async writeRegister(nf, { value, ...cells }) {
      const change = { case: "value" as const, value: String(value) };
      await client.writeRegisters({ selection: selectionOf(nf, namespace, cells), change });
    },
    async resetRegisters(nf, cells) {
      const change = { case: "reset" as const, value: true };
      await client.writeRegisters({ selection: selectionOf(nf, namespace, cells), change });
    },
  };
}
