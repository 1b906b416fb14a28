import type { Page, Reply } from "../http/handler.ts";
import type { Sources } from "./state-metrics.ts";

const text = (status: number, body: string): Reply => ({
  status,
  headers: { "content-type": "text/plain; charset=utf-8" },
  body: `${body}\n`,
});

/** `/healthz` and `/readyz`, which need no token and so say nothing of the fleet. */
export function healthPages(whyNotReady: string | undefined): [path: string, page: Page][] {
  return [
    ["/healthz", { isPublic: true, get: () => text(200, "ok") }],
    ["/readyz", { isPublic: true, get: () => (whyNotReady ? text(503, whyNotReady) : text(200, "ok")) }],
  ];
}

export function metricsPage(sources: Sources): [path: string, page: Page] {
  // prom-client is loaded by the first scrape, so a controller that is never scraped does not pay for it.
  let scraper: Promise<(withCounters: boolean) => Promise<Reply>> | undefined;
  const get: Page["get"] = async (query) => {
    scraper ??= import("./scrape.ts").then(({ createScraper }) => createScraper(sources));
    return (await scraper)(query.get("counters") !== "false");
  };
  return ["/metrics", { isPublic: false, get }];
}
