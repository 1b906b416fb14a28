// Runs on a lab's host for traffic.ts, which talks to it over Node's IPC channel. It ends when that closes.
//   echo                                       returns every datagram, with the time at which it came
//   send ADDRESS RATE WINDOW FLOWS PORT BYTES  sends numbered datagrams over many flows between "start" and "stop"
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const PORT = 7000;
/** The offset of the echo's time. Both hosts have this machine's clock. */
const ECHOED_AT = 8;
const LIFETIME_MS = 900_000;

const [role, address, ...limits] = process.argv.slice(2);
const [firstRate, window, flows, firstPort, bytes] = limits.map(Number);
process.on("disconnect", () => process.exit());
setTimeout(() => process.exit(1), LIFETIME_MS);

async function open(port, onDatagram) {
  const socket = createSocket({ type: "udp4", recvBufferSize: 1 << 20 }, onDatagram);
  await once(socket.bind(port), "listening");
  return socket;
}

if (role === "echo") {
  const socket = await open(PORT, (datagram, from) => {
    datagram.writeDoubleBE(Date.now(), ECHOED_AT);
    socket.send(datagram, from.port, from.address);
  });
} else {
  /** When each datagram that has not come back was sent, by its number. */
  const out = new Map();
  let next = 0;
  let spell;
  /** The rate in force, with the time and the number from which it counts. */
  let pace = { rate: firstRate };
  const paceAt = (rate) => ({ rate, first: next, startMs: performance.now() });
  /** A request to hear of `length` datagrams in a row, all sent after it was made. */
  let streak;

  const sockets = await Promise.all(
    Array.from({ length: flows }, (_, flow) =>
      open(firstPort + flow, (datagram) => {
        const [sentMs, echoedMs] = [out.get(datagram.readUInt32BE()), datagram.readDoubleBE(ECHOED_AT)];
        if (sentMs) spell.slowestMs = Math.max(spell.slowestMs, echoedMs - sentMs, Date.now() - echoedMs);
        if (!out.delete(datagram.readUInt32BE()) && datagram.readUInt32BE() >= spell.first) spell.duplicates++;
      }),
    ),
  );

  function tick() {
    const due = pace.first + ((performance.now() - pace.startMs) * pace.rate) / 1000;
    for (; next < due && out.size < window; next++) {
      const datagram = Buffer.alloc(bytes);
      datagram.writeUInt32BE(next);
      out.set(next, Date.now());
      sockets[next % flows].send(datagram, PORT, address);
    }
    if (!streak) return;
    // A datagram that is merely late holds the streak back only until a later one is complete.
    let run = 0;
    for (let number = streak.from; number < next && run < streak.length; number++) run = out.has(number) ? 0 : run + 1;
    if (run < streak.length) return;
    streak = undefined;
    process.send({});
  }

  const verbs = {
    start() {
      out.clear();
      pace = paceAt(pace.rate);
      spell = { first: next, startMs: performance.now(), duplicates: 0, slowestMs: 0, timer: setInterval(tick, 1) };
      process.send({});
    },
    pace(rate) {
      pace = paceAt(rate);
      process.send({});
    },
    streak(length) {
      streak = { from: next, length };
    },
    async stop(graceMs) {
      clearInterval(spell.timer);
      streak = undefined;
      const stopMs = performance.now();
      while (out.size > 0 && performance.now() < stopMs + graceMs) await sleep(5);
      const { first, startMs, duplicates, slowestMs } = spell;
      process.send({
        sent: next - first,
        tookMs: stopMs - startMs,
        duplicates,
        slowestMs,
        lostAtMs: [...out.values()],
      });
    },
  };
  process.on("message", ({ verb, argument }) => verbs[verb](argument));
}
process.send({});
