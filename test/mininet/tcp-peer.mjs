// Runs on a lab's host.
//   serve PORT...             echoes, and prints "listening" and then the port of each connection
//   send ADDRESS PORT BYTES   exits 0 once that many random bytes have come back unchanged
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { buffer } from "node:stream/consumers";

const [role, ...args] = process.argv.slice(2);

if (role === "serve") {
  for (const port of args) {
    const server = createServer({ allowHalfOpen: true }, (socket) => {
      console.log(port);
      socket.on("error", () => {}).pipe(socket);
    });
    await once(server.listen(Number(port), "0.0.0.0"), "listening");
  }
  console.log("listening");
} else {
  const [host, port, bytes] = args;
  const sent = randomBytes(Number(bytes));
  const echoed = await buffer(connect({ host, port: Number(port) }).end(sent));
  process.exitCode = echoed.equals(sent) ? 0 : 1;
}
