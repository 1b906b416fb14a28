import { FleetError, invalid } from "../../../../base/fleet-error.ts";
import { same } from "../../../../base/same.ts";
import type { EntriesConfig, EntryConfig } from "../../../../p4/entries/config.ts";
import { checkEntryCount, encodeEntry, identityOfKey } from "../../../../p4/entries/encode.ts";
import { contentOf } from "../../../../p4/entries/identity.ts";
import { findObject } from "../../../../p4/p4info/lookup.ts";
import type { P4Info, Table } from "../../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import type { NetworkFunctionConfig } from "../../../../resources/network-function-config.ts";
import { entriesFor } from "../../../state/entries.ts";
import { runsOf } from "../../../state/entry-runs.ts";
import type { Fleet } from "../../../state/fleet.ts";
import { programsUsing } from "../../../state/retained-configs.ts";
import { type Context, refuseIfOwned } from "../admission.ts";
import { admitConfig } from "../network-function.ts";

type Tables = NonNullable<EntriesConfig["tables"]>;

/** One table of a config, and how to tell its entries apart. */
interface TableView {
  /** The config's name for the table: where a new entry goes. */
  readonly name: string;
  /** The entry that has the same match and priority, however they are written, and the name that it is under. */
  find(key: EntryConfig): { name: string; entry: EntryConfig } | undefined;
  doesTheSame(a: EntryConfig, b: EntryConfig): boolean;
  /** Refuses an entry that is wrong, or one too many. */
  checkNew(entry: EntryConfig): void;
}

/** Adding an entry that is there already changes nothing, so a script may be run twice. */
export function addEntry(resource: AnyResource, { table, entry }: EditOf<"addEntry">, context: Context): void {
  const config = configOf(resource);
  const view = viewOf(context.fleet, config, table);
  const found = view.find(entry);
  if (found && view.doesTheSame(found.entry, entry)) return;
  if (found) {
    throw new FleetError(
      "already_exists",
      `table ${table} of config ${config.metadata.name} has ${keyWords(entry)} already, which does something else; ` +
        "delete that first, or change it with apply",
    );
  }
  view.checkNew(entry);
  putEntries(config, view.name, entriesIn(config, view.name).concat(entry), context);
}

export function deleteEntry(resource: AnyResource, { table, entry }: EditOf<"deleteEntry">, context: Context): void {
  const config = configOf(resource);
  const found = viewOf(context.fleet, config, table).find(entry);
  if (!found) {
    const { name } = config.metadata;
    const message = `table ${table} of config ${name} lacks ${keyWords(entry)}; see its entries with "p4fleet get config ${name} -o yaml"`;
    throw new FleetError("not_found", message);
  }
  const entries = entriesIn(config, found.name);
  putEntries(config, found.name, entries.toSpliced(entries.indexOf(found.entry), 1), context);
}

const keyWords = ({ priority }: EntryConfig): string =>
  `an entry with that match and ${priority ? `priority ${priority}` : "no priority"}`;

function configOf(resource: AnyResource): NetworkFunctionConfig {
  if (resource.kind !== "NetworkFunctionConfig") throw invalid(`a ${resource.kind} has no entries; name a config`);
  refuseIfOwned(resource, "edit that");
  return resource;
}

const tableIn = ({ spec: { tables = {} } }: NetworkFunctionConfig, name: string): Tables[string] =>
  (Object.hasOwn(tables, name) && tables[name]) || {};

const entriesIn = (config: NetworkFunctionConfig, name: string): EntryConfig[] => tableIn(config, name).entries ?? [];

function putEntries(config: NetworkFunctionConfig, name: string, entries: EntryConfig[], context: Context): void {
  const { metadata, spec } = config;
  const edited = context.fleet.put({
    ...config,
    metadata: { ...metadata, generation: metadata.generation + 1 },
    spec: { ...spec, tables: { ...spec.tables, [name]: { ...tableIn(config, name), entries } } },
  });
  admitConfig.check?.(edited, context, config);
}

function viewOf(fleet: Fleet, config: NetworkFunctionConfig, table: string): TableView {
  const { name, namespace = "" } = config.metadata;
  const { wanted, outgoing } = programsUsing(fleet, config);
  for (const digest of [...wanted.keys(), ...outgoing]) {
    if (entriesFor(fleet, digest, namespace, name) instanceof FleetError) continue;
    const { p4info } = fleet.programs.resolve(digest);
    return programsView(config, p4info, findObject(p4info.tables, table, "table"), table);
  }
  return textualView(config, table);
}

function programsView(config: NetworkFunctionConfig, p4info: P4Info, table: Table, asked: string): TableView {
  const names = Object.keys(config.spec.tables ?? {}).filter(
    (name) => findObject(p4info.tables, name, "table") === table,
  );
  const contentIn = (entry: EntryConfig): string => contentOf(encodeEntry(p4info, table, entry).entity);
  return {
    name: names[0] ?? asked,
    find(key) {
      const identity = identityOfKey(table, key);
      for (const name of names) {
        const runs = runsOf(p4info, table, entriesIn(config, name));
        const entry = runs.find(({ byIdentity }) => byIdentity.has(identity))?.byIdentity.get(identity);
        if (entry) return { name, entry };
      }
      return undefined;
    },
    doesTheSame: (a, b) => contentIn(a) === contentIn(b),
    checkNew(entry) {
      checkEntryCount(table, 1 + names.reduce((sum, name) => sum + entriesIn(config, name).length, 0));
      encodeEntry(p4info, table, entry);
    },
  };
}

/** While no NF uses a config there is no program to say what its names and values mean, so they count as they are written. */
function textualView(config: NetworkFunctionConfig, name: string): TableView {
  const asText = (values: object = {}): object =>
    Object.fromEntries(
      Object.entries(values).map(([key, value]) => [key, typeof value === "object" ? value : `${value}`]),
    );
  const keyOf = ({ match, matchFields, priority = 0 }: EntryConfig): unknown => [priority, asText(match), matchFields];
  const callOf = ({ action, actions, meter }: EntryConfig): unknown => {
    const call = typeof action === "string" ? { name: action, parameters: {} } : action;
    return [call?.name, asText(call?.parameters), actions, meter];
  };
  return {
    name,
    find(key) {
      const wanted = keyOf(key);
      const entry = entriesIn(config, name).find((each) => same(keyOf(each), wanted));
      return entry && { name, entry };
    },
    doesTheSame: (a, b) => same(callOf(a), callOf(b)),
    checkNew({ action, actions }) {
      if ((action === undefined) === (actions === undefined))
        throw invalid("an entry needs either an action or, for a selector, a list of actions");
    },
  };
}
