import { invalid } from "../../base/fleet-error.ts";
import { cordon, ready, taints } from "./filters/availability.ts";
import { fabric } from "./filters/fabric.ts";
import { held } from "./filters/held.ts";
import { lease } from "./filters/lease.ts";
import { nominated } from "./filters/nominated.ts";
import { antiAffinity, chosenFrom, ioOps } from "./filters/optional.ts";
import { registers, resources } from "./filters/resources.ts";
import { namedTarget, selector, tenant } from "./filters/selection.ts";
import { architecture, driver, privacy } from "./filters/sharing.ts";
import { evenAmong, spreadLabel } from "./filters/spread.ts";
import { standby } from "./filters/standby.ts";
import type { Filter, Weigher } from "./framework.ts";
import { plainName } from "./policy.ts";
import { balanced } from "./weighers/balanced.ts";
import { idleDisk, leastLoad, mostFree } from "./weighers/load.ts";
import { spread } from "./weighers/spread.ts";

/** The filters that judge a target by itself. */
export const FIT_FILTERS: Readonly<Record<string, Filter>> = {
  namedTarget,
  selector,
  spreadLabel,
  tenant,
  standby,
  ready,
  architecture,
  driver,
  privacy,
  cordon,
  taints,
  lease,
  resources,
  fabric,
  registers,
  held,
  nominated,
  policy: chosenFrom((name) => FILTERS.find(name)),
};

/** The filters that every placement passes. A target's reason in a summary is that of the first to refuse it. */
export const REQUIRED_FILTERS: Readonly<Record<string, Filter>> = {
  ...FIT_FILTERS,
  spreadBy: evenAmong(Object.values(FIT_FILTERS)),
};

/** Things that policies call by name. */
class Catalogue<T> {
  readonly #entries = new Map<string, { name: string; entry: T }>();

  constructor(entries: Record<string, T>) {
    for (const [name, entry] of Object.entries(entries)) this.add(name, entry);
  }

  add(name: string, entry: T): void {
    const taken = this.#entries.get(plainName(name));
    if (taken) throw invalid(`the catalogue has ${taken.name} already; call ${name} something else`);
    this.#entries.set(plainName(name), { name, entry });
  }

  find(name: string): T | undefined {
    return this.#entries.get(plainName(name))?.entry;
  }

  names(): string[] {
    return [...this.#entries.values()].map(({ name }) => name);
  }
}

/** Stands in for a named filter whose work the required ones do anyway. */
const alwaysOn: Filter = () => undefined;
const NOVA_REQUIRED = ["availability_zone", "ram", "core", "disk", "compute", "compute_capabilities", "all_hosts"];

export const FILTERS = new Catalogue<Filter>({
  anti_affinity_filter: antiAffinity,
  server_group_anti_affinity_filter: antiAffinity,
  io_ops_filter: ioOps,
  ...Object.fromEntries(NOVA_REQUIRED.map((name) => [`${name}_filter`, alwaysOn])),
  ...Object.fromEntries(Object.keys(REQUIRED_FILTERS).map((name) => [name, alwaysOn])),
});

export const WEIGHERS = new Catalogue<Weigher>({
  spread_weigher: spread,
  server_group_soft_anti_affinity_weigher: spread,
  load_weigher: leastLoad,
  balanced_weigher: balanced,
  ram_weigher: mostFree("memory"),
  cpu_weigher: mostFree("cpu"),
  disk_weigher: mostFree("disk"),
  slots_weigher: mostFree("slots"),
  tables_weigher: mostFree("tableEntries"),
  io_ops_weigher: idleDisk,
});
