// Recompiles the named P4 programs of ours, or else all that are stale. Needs p4c-bm2-ss on PATH.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { compileForCommit, programSources, stampOf } from "./program-sources.ts";

const names = process.argv.slice(2);
const isStale = (program) => !existsSync(program.stamp) || readFileSync(program.stamp, "utf8") !== stampOf(program);

for (const program of programSources().filter((each) => (names.length ? names.includes(each.name) : isStale(each)))) {
  try {
    const { json, p4info } = await compileForCommit(program);
    mkdirSync(dirname(program.json), { recursive: true });
    writeFileSync(program.json, json);
    writeFileSync(program.p4info, p4info);
    writeFileSync(program.stamp, stampOf(program));
    console.log(`compiled ${program.folder}/${program.name}.p4`);
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  }
}
