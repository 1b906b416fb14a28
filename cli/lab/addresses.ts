import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import type { SwitchAddress } from "../../bmv2/lab/topology.ts";
import type { Forward } from "./folder.ts";

const HOST = "127.0.0.1";

/** Listens on a loopback port, so that nothing else can. Port 0 is any that is free. */
async function occupy(port: number): Promise<Server> {
  const server = createServer((socket) => socket.destroy()).listen(port, HOST);
  await once(server, "listening");
  return server;
}

const addressOf = (server: Server): string => `${HOST}:${(server.address() as AddressInfo).port}`;

async function closeAll(servers: Server[]): Promise<void> {
  await Promise.all(servers.splice(0).map((server) => once(server.close(), "close")));
}

/** Finds free loopback ports. All are bound at once, so that they differ. */
export async function freeAddresses(count: number): Promise<string[]> {
  const servers = await Promise.all(Array.from({ length: count }, () => occupy(0)));
  const addresses = servers.map(addressOf);
  await closeAll(servers);
  return addresses;
}

export interface Reservation {
  readonly forwards: readonly Forward[];
  /** Frees the ports for the forwarders. It may be called again. */
  release(): Promise<void>;
}

/**
 * Keeps the ports at which an exercise's controller looks for its switches. The tutorials' are among those that the
 * kernel hands out, so the lab's own connections could take them while it starts. A switch whose port is busy gets
 * another, with a warning, since labs may run side by side.
 */
export async function reserveForwards(
  wanted: readonly SwitchAddress[],
  note: (line: string) => void,
): Promise<Reservation> {
  const found = await Promise.all(wanted.map(({ grpcPort }) => occupy(grpcPort).catch(() => undefined)));
  const servers: Server[] = [];
  const forwards: Forward[] = [];
  for (const [at, { name, grpcPort, deviceId }] of wanted.entries()) {
    const server = found[at] ?? (await occupy(0));
    const address = addressOf(server);
    servers.push(server);
    forwards.push({ name, address, deviceId });
    if (found[at]) continue;
    note(
      `warning: ${HOST}:${grpcPort} is in use, so ${name} is served on ${address}, where the exercise's controller ` +
        "will not look; to run that, stop what has the port (another lab, or the exercise's own tool) and start again",
    );
  }
  return { forwards, release: () => closeAll(servers) };
}
