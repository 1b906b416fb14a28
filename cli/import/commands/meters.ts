import { invalid } from "../../../base/fleet-error.ts";
import type { Rates } from "../../../p4/entries/config.ts";
import { encodeRates } from "../../../p4/entries/table-entry.ts";
import { aliasOf, byId, findObject } from "../../../p4/p4info/lookup.ts";
import { type Command, type Line, type SwitchState, stateOf, wholeIn } from "./switch-state.ts";
import { entryIn } from "./tables.ts";

/** The CLI's rates are per microsecond, and P4Runtime's are whole numbers per second. */
function readRates(words: readonly string[], { warn }: Line): Rates {
  const [committed, peak, ...more] = words.map((word) => {
    const [, rate, burst] = /^([^:]+):([^:]+)$/.exec(word) ?? [];
    const exact = Number(rate) * 1e6;
    if (!(exact >= 0 && exact <= Number.MAX_SAFE_INTEGER)) throw invalid(`${word} is not RATE:BURST, like 0.001:100`);
    const whole = exact > 0 ? Math.max(1, Math.round(exact)) : 0;
    if (Math.abs(whole - exact) > exact / 100) {
      warn(`a rate of ${Number(exact.toPrecision(6))} a second becomes ${whole}, as P4Runtime takes whole numbers`);
    }
    return { rate: whole, burst: wholeIn(burst, "a burst") };
  });
  if (!committed || !peak || more.length > 0) throw invalid("a meter takes two RATE:BURST pairs, the committed first");
  const rates = { cir: committed.rate, cburst: committed.burst, pir: peak.rate, pburst: peak.burst };
  encodeRates(rates);
  return rates;
}

/** With no `cell`, it sets all of them. A direct meter's cells are its table's entries. */
function setRates(state: SwitchState, line: Line, cell: string | undefined, words: readonly string[]): void {
  const { meters, directMeters, tables } = state.p4info;
  const meter = findObject([...meters, ...directMeters], line.words[0] ?? "", "meter");
  const name = aliasOf(meter);
  const rates = readRates(words, line);
  if ("size" in meter) {
    const index = cell === undefined ? undefined : wholeIn(cell, "the index", 0, Number(meter.size) - 1);
    for (const [key, { meter }] of index === undefined ? state.meters : []) {
      if (meter.name === name) state.meters.delete(key);
    }
    state.meters.set(`${name} ${index}`, { line: line.number, meter: { name, index, ...rates } });
    return;
  }
  const table = byId(tables, meter.directTableId);
  if (!table) throw invalid(`no table uses ${name}`);
  if (cell !== undefined) entryIn(state, table, line, cell).meter = rates;
  else for (const entry of stateOf(state, table, line).entries.values()) entry.meter = rates;
}

export const METER_COMMANDS: Record<string, Command> = {
  meter_array_set_rates: (state, line) => setRates(state, line, undefined, line.words.slice(1)),
  meter_set_rates: (state, line) => setRates(state, line, line.words[1] ?? "", line.words.slice(2)),
};
