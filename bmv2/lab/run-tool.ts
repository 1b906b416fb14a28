import { execFile } from "node:child_process";
import { failedPrecondition } from "../../base/fleet-error.ts";

/** Debian keeps `tc`, `ethtool` and `ifconfig` off the PATH that `su` and cron give to root. */
export const toolEnvironment = (): NodeJS.ProcessEnv => ({
  ...process.env,
  PATH: `${process.env.PATH}:/usr/sbin:/sbin`,
});

/** Runs a program with no shell, and gives its output. */
export function runTool(...[program, ...args]: readonly [string, ...string[]]): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(program, args, { env: toolEnvironment() }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const reason = stderr.trim() || error.message;
      reject(failedPrecondition(`${[program, ...args].join(" ")} failed: ${reason}`));
    });
  });
}

export const succeeds = (...command: Parameters<typeof runTool>): Promise<boolean> =>
  runTool(...command).then(
    () => true,
    () => false,
  );
