import { once } from "node:events";
import { connect, createServer } from "node:net";

/** Carries TCP to HOST:PORT on loopback, and can be made to swallow it as a dead network does. */
export async function startTcpRelay(target) {
  const sockets = new Set();
  const [host, port] = target.split(":");
  const server = createServer((near) => {
    const far = connect(Number(port), host);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay());
      from.on("data", (bytes) => {
        if (from === near) relay.onRequest(bytes);
        if (!relay.isCut) to.write(bytes);
      });
      from.on("error", () => {}).on("close", () => sockets.delete(from) && !relay.isCut && to.destroy());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const relay = {
    address: `127.0.0.1:${server.address().port}`,
    isCut: false,
    onRequest: (_bytes) => {},
    /** A stream that has lost bytes is of no more use, so its ends must connect again. */
    mend() {
      relay.isCut = false;
      for (const socket of sockets) socket.destroy();
    },
    stop() {
      server.close();
      relay.mend();
    },
  };
  return relay;
}
