import { type Command, Option } from "commander";
import { FleetError, invalid } from "../../base/fleet-error.ts";
import { connect, list } from "../../client/rpc.ts";
import { complaintOf, conditionsOf, hasCondition, MIN_WAIT_MS, type Test, waitFor } from "../../client/waiting.ts";
import { label, type Reference, referenceTo } from "../../resources/resource.ts";
import { asFlag, type SelectionFlags, timeoutFlag, withSelectionFlags } from "../flags.ts";
import { queriesFor } from "../queries.ts";

interface Flags extends SelectionFlags {
  for: Test;
  timeout: number;
}

export function define(command: Command): void {
  const goal = new Option(
    "--for <goal>",
    "condition=TYPE[=False], phase=PHASE, jsonpath={.PATH}=VALUE, create or delete",
  );
  withSelectionFlags(command)
    .description("wait until resources are Ready, or in some other state")
    .argument("<kind...>", "KIND [NAME...], or KIND/NAME...")
    .addOption(goal.argParser(asFlag<Test>(parseGoal)).default(hasCondition("Ready"), "condition=Ready"))
    .option("--all", "every resource of the kind, which is also what no name means")
    .addOption(timeoutFlag())
    .addHelpText("after", "\nExamples:\n  p4fleet wait target s1 s2\n  p4fleet wait nf/fw --for=delete --timeout 10s")
    .action(wait);
}

/** A named resource need not exist yet: an agent may be about to register it. */
async function wait(words: string[], flags: Flags): Promise<void> {
  const client = connect(flags);
  const found = queriesFor(words, flags).map(
    async ({ name, ...query }): Promise<Reference[]> =>
      name && !flags.allNamespaces ? [{ ...query, name }] : (await list(client, { ...query, name })).map(referenceTo),
  );
  const references = (await Promise.all(found)).flat();
  if (references.length === 0 && flags.for(undefined))
    throw new FleetError("not_found", "no resources match; give their names to wait for them to appear");
  await waitFor(client, references, flags.for, AbortSignal.timeout(Math.max(flags.timeout, MIN_WAIT_MS)));
  for (const reference of references) console.log(`${label(reference)} condition met`);
}

function parseGoal(text: string): Test {
  if (text === "delete") return (resource) => resource && "it still exists";
  if (text === "create") return (resource) => (resource ? undefined : "it does not exist");
  const [, type, status = "true"] = /^condition=(\w+)(?:=(\w+))?$/i.exec(text) ?? [];
  if (type) return conditionIs(type, status);
  const [, path = "status.phase", value] = /^(?:phase|jsonpath='?\{?\.([\w.]+)\}?'?)=(.*)$/.exec(text) ?? [];
  if (value === undefined) throw invalid("write condition=TYPE, phase=PHASE, jsonpath={.PATH}=VALUE, create or delete");
  return (resource) => {
    const actual = path.split(".").reduce<unknown>((parent, key) => Object(parent)[key], resource);
    if (!resource) return "it does not exist";
    return String(actual) === value
      ? undefined
      : `${path} is ${actual}${complaintOf(resource) ? `: ${complaintOf(resource)}` : ""}`;
  };
}

/** A phase may be given as a condition, as in `condition=Running`. */
function conditionIs(type: string, status: string): Test {
  const is = (a: unknown, b: string): boolean => String(a).toLowerCase() === b.toLowerCase();
  return (resource) => {
    const condition = resource && conditionsOf(resource).find((each) => is(each.type, type));
    if (!is(status, "true"))
      return is(condition?.status, status) ? undefined : `${type} is ${condition?.status ?? "not set"}`;
    return !condition && is(Object(resource?.status).phase, type)
      ? undefined
      : hasCondition(condition?.type ?? type)(resource);
  };
}
