import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { startFleet } from "../support/live-fleet.ts";

test("dashboard prints an address with the token in its fragment, and --open keeps it out of arguments", async () => {
  const fleet = await startFleet("embedded", { switches: {} });
  const { address, token } = fleet.controller.admin;
  const [browser, told] = [join(fleet.folder, "browser"), join(fleet.folder, "told")];
  writeFileSync(browser, `#!/bin/sh\nprintf %s "$*" > '${told}.new' && mv '${told}.new' '${told}'\n`, { mode: 0o700 });
  const [opened, unopened] = await Promise.all([
    fleet.cli(["dashboard", "--open"], { env: { BROWSER: browser, P4FLEET_HOME: fleet.folder } }),
    fleet.cli(["dashboard", "--open", "-n", "red"], {
      env: { BROWSER: `${browser}-2`, P4FLEET_HOME: `${browser}-home` },
    }),
  ]);
  const url = `${address}/dashboard/#token=${token}`;
  expect(opened).toMatchObject({ status: 0, stdout: `${url}\n` });
  expect(unopened).toMatchObject({
    status: 1,
    stdout: `${address}/dashboard/#namespace=red&token=${token}\n`,
    stderr: expect.stringContaining("set BROWSER"),
  });

  await expect.poll(() => existsSync(told)).toBe(true);
  const file = fileURLToPath(readFileSync(told, "utf8"));
  expect(file).not.toContain(token);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readFileSync(file, "utf8")).toContain(url);
});

test("only the page's own files are served without a token, under a strict policy", async () => {
  const { address } = (await startFleet("embedded", { switches: {} })).controller.admin;
  const page = await fetch(`${address}/dashboard`);
  expect(await page.text()).toContain("<title>p4fleet</title>");
  expect(page.headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'self'; /);
  expect(page.headers.get("content-security-policy")).not.toContain("unsafe");
  expect((await fetch(`${address}/dashboard/pages.js`)).status).toBe(401);
});
