import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import type { Command } from "commander";
import { failedPrecondition, messageOf } from "../../base/fleet-error.ts";
import { defaultPath, findAccess } from "../../client/find-access.ts";
import { connectTo } from "../../client/rpc.ts";
import { DASHBOARD_PATH } from "../../controller/server/dashboard/pages.ts";
import { type ClientFlags, withConfigFlag } from "../flags.ts";

const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: "open", win32: "explorer" };

export function define(command: Command): void {
  withConfigFlag(command)
    .description("print the address of the live map, with your token in it")
    .option("-n, --namespace <name>", "show only this namespace (default: all that the token may see)")
    .option("--open", "also open it, with $BROWSER or the desktop's browser")
    .addHelpText("after", "\nExample:\n  p4fleet dashboard --open")
    .action(async ({ config, namespace, open }: ClientFlags & { open?: true }) => {
      const access = findAccess(config, "admin.json");
      // A dead controller or a wrong token is better explained here than by a browser.
      await connectTo(access).list({ reference: { kind: "ServiceGraph", namespace } });
      // A browser sends a fragment to no server, so the token is in no log.
      const fragment = new URLSearchParams({ ...(namespace && { namespace }), token: access.token });
      const url = `${access.address.replace(/\/$/, "")}${DASHBOARD_PATH}#${fragment}`;
      console.log(url);
      if (access.ca) console.error("note: a browser warns of the controller's certificate unless it trusts the signer");
      if (open) await openInBrowser(url);
    });
}

/** Every user of a machine can read a process's arguments, so the browser is given a private file that leads on. */
async function openInBrowser(url: string): Promise<void> {
  const file = defaultPath("dashboard.html");
  const opener = process.env.BROWSER || (OPENERS[process.platform] ?? "xdg-open");
  const attribute = url.replace(/[&"<]/g, (character) => `&#${character.charCodeAt(0)};`);
  try {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await rm(file, { force: true });
    const page = `<!doctype html><meta http-equiv="refresh" content="0;url=${attribute}">\n`;
    await writeFile(file, page, { mode: 0o600, flag: "wx" });
    const browser = spawn(opener, [pathToFileURL(file).href], { detached: true, stdio: "ignore" });
    await once(browser, "spawn");
    browser.unref();
  } catch (error) {
    throw failedPrecondition(
      `cannot open a browser with ${opener} (${messageOf(error)}); set BROWSER, or open the address yourself`,
    );
  }
}
