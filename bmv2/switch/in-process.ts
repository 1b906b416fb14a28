import { type EmbeddedSwitchOptions, startEmbeddedSwitch } from "./embedded-switch.ts";

/** How many frames are run before P4Runtime and the rest of the process get a turn. */
const FRAMES_PER_TURN = 512;
/** Past this, frames are dropped, so that a storm between switches cannot fill the heap. */
const MAX_WAITING = 1 << 18;

export interface InProcessSwitch {
  /** `HOST:PORT` of its P4Runtime server. */
  address: string;
  /** Queues a frame as if it had arrived on `port`. `transmit` may call this. The frame must not change afterwards. */
  inject(port: number, frame: Uint8Array): void;
  alive(): boolean;
  stop(): Promise<void>;
}

/** The embedded switch with function calls for its ports. */
export async function startInProcessSwitch(options: EmbeddedSwitchOptions): Promise<InProcessSwitch> {
  const embedded = await startEmbeddedSwitch(options);
  const turns: { port: number; frame: Uint8Array }[][] = [];
  let scheduled = false;
  let running = true;

  function runTurn(): void {
    const frames = turns.shift() ?? [];
    scheduled = turns.length > 0;
    if (scheduled) setImmediate(runTurn);
    for (const { port, frame } of frames) embedded.receive(port, frame);
  }

  return {
    address: embedded.address,
    inject(port, frame) {
      if (!running) return;
      const last = turns.at(-1);
      if (last && last.length < FRAMES_PER_TURN) last.push({ port, frame });
      else if (turns.length < MAX_WAITING / FRAMES_PER_TURN) turns.push([{ port, frame }]);
      if (!scheduled) setImmediate(runTurn);
      scheduled = true;
    },
    alive: () => running,
    async stop() {
      running = false;
      turns.length = 0;
      embedded.stop();
    },
  };
}
