/* Limits on input. Past one, a file is refused at once; within them, time and memory are linear. */

export { MAX_DEPTH, MAX_JSON_VALUES, MAX_TEXT_BYTES, TOO_DEEP } from "../base/json-limits.ts";

/** The size of any one file. Compiled programs are the large ones. */
export const MAX_FILE_BYTES = 200 << 20;
/** Words, marks and spaces in one file. The YAML parser holds some 300 bytes for each. */
export const MAX_YAML_TOKENS = 4_000_000;
/** What the aliases of one file stand for, were they written out. */
export const MAX_ALIASED_CHARS = 32 << 20;
