import { get as httpGet } from "node:http";
import { get as httpsGet } from "node:https";
import { ConnectError, type Interceptor } from "@connectrpc/connect";

/** A controller that has peers puts all their addresses, its own included, in this header of every answer. */
export const CONTROLLERS_HEADER = "p4fleet-controllers";

const PROBE_TIMEOUT_MS = 2000;
const MAX_ADDRESSES = 16;

export interface Controllers {
  readonly address: string;
  /** The other controllers that share the store of the one at `address`. */
  readonly others?: readonly string[] | undefined;
  readonly ca?: string | Buffer | undefined;
  readonly serverName?: string | undefined;
}

/** Finds the leader among the controllers that a client knows, and learns of more from their answers. */
export class LeaderResolver {
  #addresses: string[];
  #leader: string | undefined;

  constructor(private readonly controllers: Controllers) {
    this.#addresses = [controllers.address, ...(controllers.others ?? [])];
  }

  get hasSeveral(): boolean {
    return this.#addresses.length > 1;
  }

  /** Sends each call to the leader. It repeats none: after a failure, the next call looks for the leader again. */
  readonly interceptor: Interceptor = (next) => async (request) => {
    // The interceptor does not see a stream fail, so each new stream looks for the leader again.
    if (request.stream) this.#leader = undefined;
    const address = this.#leader ?? (await this.find());
    try {
      const response = await next({ ...request, url: address + request.url.slice(this.controllers.address.length) });
      this.learn(response.header.get(CONTROLLERS_HEADER));
      this.#leader = address;
      return response;
    } catch (error) {
      this.learn(ConnectError.from(error).metadata.get(CONTROLLERS_HEADER));
      this.#leader = undefined;
      throw error;
    }
  };

  /** The leader's address. It asks every controller at once whether it leads, so that one which hangs delays nothing. */
  async find(): Promise<string> {
    const [first = this.controllers.address] = this.#addresses;
    if (!this.hasSeveral) return first;
    const asking = new AbortController();
    const timer = setTimeout(() => asking.abort(), PROBE_TIMEOUT_MS);
    const answers = this.#addresses.map((address) =>
      this.#statusOf(address, asking.signal).then((status) => ({ address, status })),
    );
    const first200 = Promise.any(
      answers.map(async (answer) => ((await answer).status === 200 ? answer : Promise.reject())),
    );
    // If none leads, the call goes to a standby, whose refusal says why.
    const found = await first200.catch(async () =>
      (await Promise.all(answers)).find(({ status }) => status !== undefined),
    );
    clearTimeout(timer);
    asking.abort();
    return found?.address ?? first;
  }

  #statusOf(address: string, signal: AbortSignal): Promise<number | undefined> {
    const { ca, serverName: servername } = this.controllers;
    const get = address.startsWith("https:") ? httpsGet : httpGet;
    return new Promise((resolve) => {
      get(`${address}/readyz`, { ca, servername, signal, agent: false }, (response) => {
        this.learn(response.headers[CONTROLLERS_HEADER]?.toString());
        resolve(response.on("error", () => {}).resume().statusCode);
      }).on("error", () => resolve(undefined));
    });
  }

  /** Adds the addresses in a header. Those of another protocol are ignored, so a token never leaves TLS. */
  learn(header: string | null | undefined): void {
    if (!header) return;
    const { protocol } = new URL(this.controllers.address);
    const heard = header.split(",").filter((address) => URL.canParse(address) && address.startsWith(protocol));
    this.#addresses = [...new Set([this.controllers.address, ...heard, ...this.#addresses])].slice(0, MAX_ADDRESSES);
  }
}
