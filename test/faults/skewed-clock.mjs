// Loaded with --import, it puts a process's wall clock ahead by as many ms as the file named by its `?file=` says.
import { existsSync, readFileSync } from "node:fs";

const REREAD_MS = 50;
const file = new URL(import.meta.url).searchParams.get("file");
const readSkew = () => (existsSync(file) && Number(readFileSync(file, "utf8"))) || 0;
let skewMs = readSkew();
setInterval(() => (skewMs = readSkew()), REREAD_MS).unref();

const trueNow = Date.now;
Date.now = () => trueNow() + skewMs;
globalThis.Date = new Proxy(Date, {
  construct: (real, args, derived) => Reflect.construct(real, args.length > 0 ? args : [Date.now()], derived),
});
