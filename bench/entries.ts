// What entries cost on BMv2: `edit` changes one of 100,000, and `load` writes 50,000. With no argument, both run.
import { benchEdits } from "./entries/edit.ts";
import { benchLoad } from "./entries/load.ts";

const [only] = process.argv.slice(2);
for (const [name, bench] of Object.entries({ edit: benchEdits, load: benchLoad })) {
  if ((only ?? name) === name && !(await bench())) process.exitCode = 1;
}
