import { connect, type Socket } from "node:net";
import { connect as connectTls, type SecureContext } from "node:tls";

/** A server on loopback. */
export interface Server {
  readonly port: number;
  /** With one, the connection is TLS. */
  readonly secureContext?: SecureContext | undefined;
  /** The name in its certificate, if that is not its address. */
  readonly name?: string | undefined;
}

export interface Call {
  readonly method?: string;
  readonly path: string;
  readonly token: string;
  readonly type?: string;
  readonly body?: string | Uint8Array;
  /** Gets a successful answer's body as it comes, which is then not kept. */
  onData?(data: Buffer): void;
}

/** Every connection reads into this, which spares them a stream each. */
const INBOX = Buffer.alloc(64 << 10);

interface Exchange {
  readonly call: Call;
  readonly kept: Buffer[];
  status?: number;
  isChunked?: boolean;
  /** The bytes left of the body, or of its current chunk. */
  left: number;
  resolve(body: Buffer): void;
  reject(error: Error): void;
}

/**
 * One kept-alive HTTP/1.1 connection, for one call at a time. The load generator shares the cores with what it
 * measures, and node:http would cost it as much as a call costs the server.
 */
export class Connection {
  #socket: Socket | undefined;
  #unread: Buffer = Buffer.alloc(0);
  #exchange: Exchange | undefined;

  constructor(private readonly server: Server) {}

  /** Rejects unless the status is 2xx. */
  call(call: Call): Promise<Buffer> {
    const { method = "POST", path, token, type = "application/json", body = "" } = call;
    const head =
      `${method} ${path} HTTP/1.1\r\nhost: 127.0.0.1:${this.server.port}\r\nauthorization: Bearer ${token}\r\n` +
      `content-type: ${type}\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n`;
    this.#socket ??= this.#dial();
    this.#socket.write(typeof body === "string" ? head + body : Buffer.concat([Buffer.from(head), body]));
    return new Promise((resolve, reject) => {
      this.#exchange = { call, kept: [], left: 0, resolve, reject };
    });
  }

  /** Stops reading, and leaves the connection open. */
  stall(): void {
    this.#socket?.pause();
  }

  close(): void {
    this.#socket?.destroy();
    this.#exchange?.reject(new Error("the connection has closed"));
    [this.#socket, this.#exchange, this.#unread] = [undefined, undefined, Buffer.alloc(0)];
  }

  #dial(): Socket {
    const { port, secureContext, name: servername } = this.server;
    const callback = (size: number): true => {
      this.#unread = Buffer.concat([this.#unread, INBOX.subarray(0, size)]);
      while (this.#exchange && this.#advance(this.#exchange));
      return true;
    };
    const where = { host: "127.0.0.1", port, onread: { buffer: INBOX, callback } };
    const socket = secureContext ? connectTls({ ...where, secureContext, servername }) : connect(where);
    const end = (): unknown => this.#socket === socket && this.close();
    return socket.setNoDelay().on("error", end).on("close", end);
  }

  /** Takes the next piece of an answer. False if it has not come yet. */
  #advance(exchange: Exchange): boolean {
    if (exchange.status === undefined) {
      const head = this.#takeUpTo("\r\n\r\n");
      if (head === undefined) return false;
      const length = /content-length: (\d+)/i.exec(head)?.[1];
      Object.assign(exchange, { status: Number(head.slice(9, 12)), isChunked: !length, left: Number(length ?? 0) });
    } else if (exchange.left > 0) {
      if (this.#unread.length === 0) return false;
      const data = this.#unread.subarray(0, exchange.left);
      this.#unread = this.#unread.subarray(data.length);
      exchange.left -= data.length;
      if (exchange.call.onData && exchange.status < 300) exchange.call.onData(data);
      else exchange.kept.push(data);
    } else if (exchange.isChunked) {
      const size = this.#takeUpTo("\r\n");
      if (size === undefined) return false;
      if (size === "0") Object.assign(exchange, { isChunked: false, left: -1 });
      else if (size !== "") exchange.left = Number.parseInt(size, 16);
    } else {
      if (exchange.left < 0 && this.#takeUpTo("\r\n") === undefined) return false;
      this.#exchange = undefined;
      const body = Buffer.concat(exchange.kept);
      if (exchange.status < 300) exchange.resolve(body);
      else exchange.reject(new Error(`${exchange.call.path} answered ${exchange.status}: ${body}`));
    }
    return true;
  }

  #takeUpTo(end: string): string | undefined {
    const at = this.#unread.indexOf(end);
    if (at < 0) return undefined;
    const text = this.#unread.toString("latin1", 0, at);
    this.#unread = this.#unread.subarray(at + end.length);
    return text;
  }
}

/** Makes `count` calls from 32 clients, each of which waits for its answer before it makes the next. */
export async function callAll(server: Server, count: number, callOf: (at: number) => Call): Promise<void> {
  let next = 0;
  async function client(): Promise<void> {
    const connection = new Connection(server);
    try {
      while (next < count) await connection.call(callOf(next++));
    } finally {
      connection.close();
    }
  }
  await Promise.all(Array.from({ length: 32 }, client));
}
