import { Server, ServerCredentials } from "@grpc/grpc-js";
import { FleetError, invalid, messageOf } from "../../base/fleet-error.ts";
import { Device, type DeviceOptions } from "./p4runtime/device.ts";
import { addP4RuntimeService } from "./p4runtime/service.ts";

/** BMv2's limit on a gRPC message. */
const MAX_MESSAGE_BYTES = 256 << 20;

export interface EmbeddedSwitchOptions extends DeviceOptions {
  /** `HOST:PORT`. Port 0 takes a free one. */
  address: string;
  /** Defaults to plain text. */
  credentials?: ServerCredentials | undefined;
}

export interface EmbeddedSwitch {
  /** Where it serves P4Runtime. */
  address: string;
  /** Runs a frame to its end before it returns. The frame is not kept. */
  receive(port: number, frame: Uint8Array): void;
  stop(): void;
}

/** Starts a v1model switch with no pipeline. Its ports are `receive` and `options.transmit`. */
export async function startEmbeddedSwitch(options: EmbeddedSwitchOptions): Promise<EmbeddedSwitch> {
  const { address, credentials = ServerCredentials.createInsecure() } = options;
  const [, host, port] = /^(.+):(\d{1,5})$/.exec(address) ?? [];
  if (host === undefined || Number(port) > 65535) throw invalid(`${address} is not an address; write it as HOST:PORT`);
  const device = new Device(options);
  // Channelz must stay on: without it, grpc-js does not know its connections, and cannot close them.
  const server = new Server({ "grpc.max_receive_message_length": MAX_MESSAGE_BYTES });
  addP4RuntimeService(server, device);
  const boundPort = await new Promise<number>((resolve, reject) => {
    server.bindAsync(address, credentials, (error, bound) => {
      if (!error) return resolve(bound);
      server.forceShutdown();
      const cause = /E[A-Z]{4,}/.exec(error.message)?.[0] ?? messageOf(error);
      reject(new FleetError("unavailable", `cannot listen on ${address} (${cause}); choose another`));
    });
  });
  return {
    address: `${host}:${boundPort}`,
    receive: (port, frame) => device.receive(port, frame),
    stop() {
      server.forceShutdown();
      device.close();
    },
  };
}
