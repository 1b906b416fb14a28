// `npm install -g git+URL` runs the build without installing the development dependencies. This says what to run
// instead, where npm would only say that there is no tsc. It is JavaScript because nothing can compile it yet.
import { existsSync } from "node:fs";

if (!existsSync("node_modules/typescript")) {
  console.error(
    "p4fleet cannot be built without its development dependencies. In a clone, run npm ci. " +
      'From a git URL, install it with: npm install -g "$(npm pack --silent git+URL)"',
  );
  process.exitCode = 1;
}
