import { invalid } from "../../base/fleet-error.ts";
import { antiAffinity } from "./filters/anti-affinity.ts";
import { architecture } from "./filters/architecture.ts";
import { chosenFrom } from "./filters/chosen.ts";
import { cordon } from "./filters/cordon.ts";
import { held } from "./filters/held.ts";
import { ioOps } from "./filters/io-ops.ts";
import { lease } from "./filters/lease.ts";
import { namedTarget } from "./filters/named-target.ts";
import { privacy } from "./filters/privacy.ts";
import { ready } from "./filters/ready.ts";
import { registers } from "./filters/registers.ts";
import { resources } from "./filters/resources.ts";
import { selector } from "./filters/selector.ts";
import { taints } from "./filters/taints.ts";
import { tenant } from "./filters/tenant.ts";
import type { Filter, Weigher } from "./framework.ts";
import { plainName } from "./policy/settings.ts";
import { balanced } from "./weighers/balanced.ts";
import { idleDisk } from "./weighers/idle-disk.ts";
import { leastLoad } from "./weighers/least-load.ts";
import { mostFree } from "./weighers/most-free.ts";
import { spread } from "./weighers/spread.ts";

/** The filters that every placement passes. A target's reason in a summary is that of the first to refuse it. */
export const REQUIRED_FILTERS: Readonly<Record<string, Filter>> = {
  namedTarget,
  selector,
  tenant,
  ready,
  architecture,
  privacy,
  cordon,
  taints,
  lease,
  resources,
  registers,
  held,
  policy: chosenFrom((name) => FILTERS.find(name)),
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

/** For the names of filters whose work the required ones do anyway. */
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
