import { status } from "@grpc/grpc-js";
import { FleetError } from "../../base/fleet-error.ts";
import { StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import { serveP4Runtime } from "../../bmv2/switch/p4runtime/service.ts";
import type { Access } from "../../client/access-file.ts";
import { selectionOf } from "../../client/registers.ts";
import { connectTo } from "../../client/rpc.ts";
import { NfBackend, toStatusError } from "./backend.ts";
import { Session } from "./session.ts";

/*
 *   client -gRPC-> service.ts -> NfBackend -> Session =tunnel= controller =tunnel= agent -> switch
 *
 * The Session keeps one Tunnel at a time. Its Calls and Streams outlive that, and NfBackend turns pushes into applies.
 */

/** How long clients have to learn why their calls have ended. */
const GRACE_MS = 500;

export interface ForwarderOptions {
  readonly access: Access;
  /** NAME, or deploy/NAME. */
  readonly nf: string;
  readonly namespace: string;
  /** On 127.0.0.1. 0 takes a free one. */
  readonly port: number;
  /** Is told when the NF is lost and found. */
  log?(message: string): void;
}

export interface Forwarder {
  /** `HOST:PORT`. */
  readonly address: string;
  /** Resolves when it has stopped, with the reason unless that was `stop`. */
  readonly ended: Promise<FleetError | undefined>;
  stop(): Promise<void>;
}

/**
 * Serves P4Runtime for one NF. It resolves when the NF has been reached, and rejects with a FleetError if that takes more
 * than a few seconds. From then on it follows the NF, and waits for it, until it is stopped or its token is revoked.
 */
export async function startForwarder(options: ForwarderOptions): Promise<Forwarder> {
  const { access, nf, namespace, port, log = () => {} } = options;
  const { kind = "", name } = selectionOf(nf, namespace).reference;
  const session = new Session({ access, reference: { kind, name, namespace }, log });
  const backend = new NfBackend(session, connectTo(access), namespace);
  const server = await serveP4Runtime(backend, `127.0.0.1:${port}`);
  const stopping = new AbortController();

  async function run(onReached: () => void): Promise<FleetError | undefined> {
    let reason: FleetError | undefined;
    try {
      await session.run(stopping.signal, onReached);
    } catch (error) {
      if (!(error instanceof FleetError)) throw error;
      reason = error;
    } finally {
      session.fail(reason ? toStatusError(reason) : new StatusError(status.UNAVAILABLE, "port-forward has stopped"));
      await server.drain(GRACE_MS);
      backend.close();
    }
    return reason;
  }

  return new Promise((resolve, reject) => {
    async function stop(): Promise<void> {
      stopping.abort();
      await ended;
    }
    const ended = run(() => resolve({ address: server.address, ended, stop }));
    ended.then(reject, reject);
  });
}
