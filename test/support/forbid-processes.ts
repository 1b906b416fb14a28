import { ChildProcess } from "node:child_process";
import { afterAll, expect } from "vitest";

/* Under `npm run test:quick`, fails a file that starts a process through the source, which its imports do not show. */

const started = [];
ChildProcess.prototype.spawn = ({ file }) => {
  started.push(file);
  throw new Error(`a quick test may not start ${file}`);
};

afterAll(() => expect(started, 'this file starts processes; give it a line "// Not quick: REASON"').toEqual([]));
