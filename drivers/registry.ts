import { bfSwitchd } from "./bf-switchd.ts";
import { bmv2 } from "./bmv2.ts";
import type { Driver } from "./driver.ts";
import { stratum } from "./stratum.ts";

/** The drivers, by the names that `--driver` takes. */
export const DRIVERS: ReadonlyMap<string, Driver> = new Map([
  ["bmv2", bmv2],
  ["stratum", stratum],
  ["bf-switchd", bfSwitchd],
]);
