import type { Result } from "./measure.ts";
import { CHAINS, type Chain, STRATEGIES, shapeOf } from "./scenario.ts";

const SERVERS = ["server1", "server2", "server3"];

/** The Mbps of the paper's Table I, in the order of STRATEGIES. */
const PAPER_MBPS: Record<Chain, number[]> = {
  a: [840, 82, 840],
  b: [79, 60, 748],
  c: [79, 60, 760],
  d: [77, 58, 750],
  e: [76, 59, 750],
  f: [57, 47, 683],
};

const row = (...cells: string[]): string => `| ${cells.join(" | ")} |`;

const TITLES = ["Chain", "Placement", ...SERVERS, "Mbps", "Latency, ms", "Gain", "Paper's gain"];
export const HEADING = [row(...TITLES), row(...TITLES.map(() => "---"))].join("\n");

/** How many times faster than `result` the same chain is under network-aware placement. */
export function gainOver(result: Result, all: readonly Result[]): number {
  const aware = all.find(({ chain, strategy }) => chain === result.chain && strategy === "network-aware");
  return (aware?.mbps ?? Number.NaN) / result.mbps;
}

export function rowOf(result: Result, all: readonly Result[]): string {
  const { chain, strategy, placement, mbps, latencyMs } = result;
  const functionsOn = (server: string): string[] => Object.keys(placement).filter((name) => placement[name] === server);
  const [paper = 0, paperAware = 0] = [strategy, "network-aware" as const].map(
    (each) => PAPER_MBPS[chain][STRATEGIES.indexOf(each)],
  );
  const gains = [gainOver(result, all), paperAware / paper].map((gain) => `${gain.toFixed(1)}×`);
  return row(
    strategy === STRATEGIES[0] ? `${chain}: ${shapeOf(chain)}` : "",
    strategy,
    ...SERVERS.map((server) => functionsOn(server).sort().join(", ")),
    mbps.toFixed(2),
    latencyMs.toFixed(2),
    ...(strategy === "network-aware" ? ["", ""] : gains),
  );
}

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM, BAR] = [760, 340, 56, 64, 292, 32];
const COLOURS = ["#e69f00", "#999999", "#0072b2"];

/** Throughput as grouped bars, on a white ground so that it reads in a dark theme too. */
export function plot(results: readonly Result[], fastMbps: number): string {
  const groupWidth = (WIDTH - LEFT - 16) / CHAINS.length;
  const middleOf = (chain: Chain): number => LEFT + (CHAINS.indexOf(chain) + 0.5) * groupWidth;
  const yOf = (mbps: number): number => BOTTOM - (mbps / fastMbps) * (BOTTOM - TOP);
  const text = (x: number, y: number, anchor: string, content: string): string =>
    `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" text-anchor="${anchor}">${content}</text>`;
  const box = (x: number, y: number, width: number, height: number, fill = "white"): string =>
    `<rect x="${x.toFixed(1)}" y="${y.toFixed(1)}" width="${width}" height="${height.toFixed(1)}" fill="${fill}"/>`;
  const title = `TCP throughput in Mbps on BMv2, with cables of ${fastMbps} and ${fastMbps / 10} Mbps`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="12">`,
    `<title>${title}</title>`,
    box(0, 0, WIDTH, HEIGHT),
    `<g font-weight="bold" font-size="14">${text(LEFT, 22, "start", title)}</g>`,
    ...STRATEGIES.flatMap((strategy, at) => [
      box(LEFT + at * 120, 34, 12, 12, COLOURS[at]),
      text(LEFT + at * 120 + 18, 44, "start", strategy),
    ]),
    ...[0, 1, 2, 3, 4]
      .map((step) => (step * fastMbps) / 4)
      .flatMap((mbps) => [
        box(LEFT, yOf(mbps), WIDTH - LEFT - 16, 1, "#dddddd"),
        text(LEFT - 8, yOf(mbps) + 4, "end", `${mbps}`),
      ]),
    ...results.flatMap(({ chain, strategy, mbps }) => {
      const at = STRATEGIES.indexOf(strategy);
      const x = middleOf(chain) + (at - 1) * BAR;
      return [
        box(x - BAR / 2 + 1, yOf(mbps), BAR - 2, BOTTOM - yOf(mbps), COLOURS[at]),
        text(x, yOf(mbps) - 4, "middle", mbps.toFixed(1)),
      ];
    }),
    ...CHAINS.flatMap((chain) => [
      text(middleOf(chain), BOTTOM + 18, "middle", `chain ${chain}`),
      text(middleOf(chain), BOTTOM + 34, "middle", shapeOf(chain)),
    ]),
    "</svg>\n",
  ].join("\n");
}
