import type { Page, Reply } from "../api/server.ts";
import type { Sources } from "./sources.ts";

const text = (status: number, body: string): Reply => ({
  status,
  headers: { "content-type": "text/plain; charset=utf-8" },
  body: `${body}\n`,
});

/** `/healthz` and `/readyz`, which need no token and so say nothing of the fleet, and `/metrics`, which needs one. */
export function monitoringPages(sources: Sources): [path: string, page: Page][] {
  // prom-client is loaded by the first scrape, so a controller that is never scraped does not pay for it.
  let scraper: Promise<(withCounters: boolean) => Promise<Reply>> | undefined;
  const metrics: Page["get"] = async (query) => {
    scraper ??= import("./scrape.ts").then(({ createScraper }) => createScraper(sources));
    return (await scraper)(query.get("counters") !== "false");
  };
  const readiness: Page["get"] = () => {
    const reason = sources.whyNotReady();
    return reason === undefined ? text(200, "ok") : text(503, reason);
  };
  return [
    ["/healthz", { isPublic: true, get: () => text(200, "ok") }],
    ["/readyz", { isPublic: true, get: readiness }],
    ["/metrics", { isPublic: false, get: metrics }],
  ];
}
