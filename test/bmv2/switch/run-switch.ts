// The switch command alone, as a program for tests to start.

import { FleetError } from "../../../base/fleet-error.ts";
import { runSwitch } from "../../../cli/commands/switch.ts";

await runSwitch(process.argv.slice(2)).catch((error) => {
  if (!(error instanceof FleetError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
});
