import { once } from "node:events";
import { connect } from "node:net";

/** Whether something listens on a TCP port. */
export function accepts(address: { host: string; port: number }): Promise<boolean> {
  const socket = connect(address, () => socket.destroy());
  return once(socket, "connect").then(Boolean, () => false);
}
