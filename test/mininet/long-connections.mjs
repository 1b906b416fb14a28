// Runs on a lab's host. Connections carry the time, as lines of text, and are never opened again.
//   serve PORT...            prints "listening". It echoes on a connection that begins with "echo", and else only sends
//   open ADDRESS PORT COUNT  opens connections of the two sorts in turn, and keeps printing a JSON list that has, for
//                            each, when the last line that it received was sent. It exits 1 if one ends
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";

/** Longer than a delayed ACK, so the client is mostly silent, and cannot by chance put back the state that an NF lost. */
const GAP_MS = 250;
const LIFETIME_MS = 900_000;

const [role, ...args] = process.argv.slice(2);
setTimeout(() => process.exit(1), LIFETIME_MS);

function sendTimes(socket) {
  const timer = setInterval(() => socket.write(`${Date.now()}\n`), GAP_MS);
  socket.setNoDelay().on("close", () => clearInterval(timer));
}

if (role === "serve") {
  for (const port of args) {
    const server = createServer((socket) => {
      socket.on("error", () => {});
      socket.once("data", (first) => (first.includes("echo") ? socket.pipe(socket) : sendTimes(socket)));
    });
    await once(server.listen(Number(port), "0.0.0.0"), "listening");
  }
  console.log("listening");
} else {
  const [host, port, count] = args;
  const sentAtMs = Array.from({ length: Number(count) }, () => 0);
  for (const at of sentAtMs.keys()) {
    const socket = connect({ host, port: Number(port) });
    await once(socket, "connect");
    socket.write(at % 2 === 0 ? "echo" : "send");
    if (at % 2 === 0) sendTimes(socket);
    socket.on("close", () => process.exit(1));
    createInterface(socket).on("line", (line) => (sentAtMs[at] = Number(line)));
  }
  setInterval(() => console.log(JSON.stringify(sentAtMs)), GAP_MS / 5);
}
