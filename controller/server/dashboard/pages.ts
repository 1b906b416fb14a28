import { readFile } from "node:fs/promises";
import { packagePath } from "../../../base/package-path.ts";
import type { Page, Reply } from "../http/handler.ts";

export const DASHBOARD_PATH = "/dashboard/";

/** Where `npm run build` puts the page. */
export const BUILT_PAGE = packagePath("dist", "controller", "server", "dashboard", "page");

/** The page runs its own script, calls its own controller, and can turn no text into markup. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

/** The dashboard's files. They hold nothing of the fleet and need no token: the page asks FleetService, which does. */
export function dashboardPages(): [path: string, page: Page][] {
  const redirect = (location: string): Page => ({
    isPublic: true,
    get: () => ({ status: 302, headers: { location }, body: "" }),
  });
  const file = (name: string, type: string): Page => ({ isPublic: true, get: () => read(name, type) });
  return [
    ["/", redirect(`.${DASHBOARD_PATH}`)],
    [DASHBOARD_PATH.slice(0, -1), redirect(`.${DASHBOARD_PATH}`)],
    [DASHBOARD_PATH, file("index.html", "text/html")],
    [`${DASHBOARD_PATH}main.js`, file("main.js", "text/javascript")],
    [`${DASHBOARD_PATH}style.css`, file("style.css", "text/css")],
    [`${DASHBOARD_PATH}icon.svg`, file("icon.svg", "image/svg+xml")],
  ];
}

async function read(name: string, type: string): Promise<Reply> {
  const body = await readFile(`${BUILT_PAGE}/${name}`).catch(() => undefined);
  if (!body) {
    const complaint = `the dashboard's ${name} is missing; run "npm run build" in p4fleet's folder\n`;
    return { status: 503, headers: { "content-type": "text/plain; charset=utf-8" }, body: complaint };
  }
  const headers = {
    "content-type": `${type}; charset=utf-8`,
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-cache",
  };
  return { status: 200, headers, body };
}
