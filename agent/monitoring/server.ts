import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import { Health_State } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Parts } from "../parts.ts";

export interface Monitoring {
  /** `http://HOST:PORT`. */
  readonly address: string;
  close(): Promise<void>;
}

type Reply = readonly [status: number, body: string, contentType?: string];

/** Serves `/healthz`, `/readyz` and `/metrics`. None of them asks for a token, so the options allow only loopback. */
export async function serveMonitoring(
  { host, port }: { host: string; port: number },
  parts: Parts,
): Promise<Monitoring> {
  const { log } = parts.settings;
  // prom-client is loaded by the first scrape, so an agent that is only probed for health does not pay for it.
  let scraper: Promise<(withCounters: boolean) => Promise<{ body: string; contentType: string }>> | undefined;

  async function answer({ method, url = "" }: IncomingMessage): Promise<Reply> {
    const [path, query] = url.split("?");
    if (method !== "GET" && method !== "HEAD") return [405, "use GET\n"];
    if (path === "/healthz") return [200, "ok\n"];
    if (path === "/readyz") {
      const { state, reason } = parts.status.current().health;
      return state === Health_State.READY ? [200, "ok\n"] : [503, `${reason}; the agent's log says more\n`];
    }
    if (path !== "/metrics") return [404, "an agent serves /metrics, /healthz and /readyz\n"];
    scraper ??= import("./scrape.ts").then(({ createScraper }) => createScraper(parts));
    const { body, contentType } = await (await scraper)(new URLSearchParams(query).get("counters") !== "false");
    return [200, body, contentType];
  }

  const server = createServer(async (request, response) => {
    const [status, body, contentType = "text/plain; charset=utf-8"] = await answer(request).catch((error): Reply => {
      log.error({ err: error }, "a scrape failed");
      return [500, "the scrape failed; the agent's log says more\n"];
    });
    response.writeHead(status, { "content-type": contentType }).end(body);
  });
  await once(server.listen(port, host), "listening").catch((error: NodeJS.ErrnoException) => {
    const cause = error.code === "EADDRINUSE" ? "something else has that port" : messageOf(error);
    throw new FleetError(
      "failed_precondition",
      `cannot serve metrics on ${host}:${port}: ${cause}; choose another with --metrics-listen`,
    );
  });

  const bound = server.address() as AddressInfo;
  const address = `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`;
  log.info(`serving metrics at ${address}/metrics`);
  return {
    address,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
