import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { invalid, messageOf } from "../../base/fleet-error.ts";
import { FILTERS, WEIGHERS } from "./catalogue.ts";
import type { Filter, NfInfo, TargetInfo, Weigher } from "./framework.ts";

/** A filter returns why a target is ruled out, or false, to refuse it. A weigher returns a number. */
type PluginFunction = (nf: NfInfo, target: TargetInfo) => unknown;

const loaded = new Set<string>();

/**
 * Adds the `filters` and `weighers` that JavaScript modules export to the catalogue, where policies can name them.
 *
 * The catalogue belongs to the process, and admission and every scheduler read it. So there is nothing to pass on:
 * await this once, before the first apply and before `createEngine`. A bad file is refused with a FleetError.
 */
export async function loadPlugins(files: readonly string[]): Promise<{ filters: string[]; weighers: string[] }> {
  const added = { filters: [] as string[], weighers: [] as string[] };
  for (const file of files) {
    const url = pathToFileURL(resolve(file)).href;
    if (loaded.has(url)) continue;
    try {
      const module: Record<string, unknown> = await import(url);
      const exported: Record<string, unknown> = { ...Object(module.default), ...module };
      const [filters, weighers] = [functionsIn(exported, "filters"), functionsIn(exported, "weighers")];
      if (filters.length + weighers.length === 0) throw invalid("it adds nothing; export filters or weighers from it");
      for (const [name, each] of filters) FILTERS.add(name, asFilter(name, each));
      for (const [name, each] of weighers) WEIGHERS.add(name, asWeigher(each));
      added.filters.push(...filters.map(([name]) => name));
      added.weighers.push(...weighers.map(([name]) => name));
    } catch (error) {
      throw invalid(`cannot load the plugin ${file}: ${messageOf(error)}`);
    }
    loaded.add(url);
  }
  return added;
}

function functionsIn(exported: Record<string, unknown>, key: string): [string, PluginFunction][] {
  return Object.entries(Object(exported[key])).map(([name, value]) => {
    if (typeof value === "function" && value.constructor === Function) return [name, value as PluginFunction];
    throw invalid(`${key}.${name} is not a plain function; write it as (nf, target) => ..., without async`);
  });
}

/** A filter may guard something, so one that throws rules the target out, and the reason says so. */
function asFilter(name: string, filter: PluginFunction): Filter {
  return (nf, { fleet }) => {
    // It may look at anything on a target, so any change to one is a reason to ask it again.
    fleet.list("P4Target");
    return (target) => {
      try {
        const answer = filter(nf, target);
        if (answer === false) return `is ruled out by ${name}`;
        return typeof answer === "string" && answer !== "" ? answer : undefined;
      } catch (error) {
        return `made filter ${name} fail (${messageOf(error)})`;
      }
    };
  };
}

/** A weigher that throws, or gives no number, scores 0. */
function asWeigher(weigher: PluginFunction): Weigher {
  return (nf) => (target) => {
    try {
      const score = weigher(nf, target);
      return typeof score === "number" && Number.isFinite(score) ? score : 0;
    } catch {
      return 0;
    }
  };
}
