// The switch command alone, as a program for tests to start.
import { runSwitch } from "../../../cli/commands/switch.ts";
import { FleetError } from "../../../p4/fleet-error.ts";

await runSwitch(process.argv.slice(2)).catch((error) => {
  if (!(error instanceof FleetError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
});
