import type { ServerCredentials } from "@grpc/grpc-js";
import { Device, type DeviceOptions } from "./p4runtime/device.ts";
import { deviceBackend } from "./p4runtime/device-backend.ts";
import { serveP4Runtime } from "./p4runtime/service.ts";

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
  const device = new Device(options);
  const server = await serveP4Runtime(deviceBackend(device), options.address, options.credentials);
  return {
    address: server.address,
    receive: (port, frame) => device.receive(port, frame),
    stop() {
      server.stop();
      device.close();
    },
  };
}
