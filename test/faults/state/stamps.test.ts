import { expect, test } from "vitest";
import { type Arrival, inOrderOfCounting, longestSilenceMs, miscounts } from "./stamps.ts";

/** From words such as "4:3", for a flow's fourth frame with the count 3. They come out a second apart. */
const flow = (text: string): Arrival[] =>
  text.split(" ").map((word, at) => {
    const [sent, count] = word.split(":").map(Number);
    return { flow: 1, sent, inCount: count, outCount: count, inUs: 0, outUs: 0, version: 1, atMs: 1000 * at };
  });

test.each([
  ["frames are lost before the NF", "1:1 4:2 5:3"],
  ["frames are lost after the NF", "1:1 4:4 5:5"],
  ["frames are reordered before the NF", "1:1 3:2 2:3 4:4"],
])("a count is exact if %s", (_, text) => expect(miscounts(flow(text))).toEqual([]));

test.each([
  ["it repeats", "1:1 2:2 5:2"],
  ["it goes back", "1:7 2:8 3:1"],
  ["it skips with no frame lost", "1:1 2:3"],
  ["it skips with only earlier frames lost", "1:1 5:2 6:4"],
  ["a frame is counted twice", "1:1 2:2 2:3"],
])("a count is not exact if %s", (_, text) => {
  expect(miscounts(flow(text))).toHaveLength(1);
  expect(miscounts(inOrderOfCounting(flow(text)))).toHaveLength(1);
});

test("frames that were reordered behind the NF are exact only once they are put back", () => {
  const overtaken = flow("1:1 4:4 2:2 3:3 5:5");
  expect(miscounts(overtaken)).not.toEqual([]);
  expect(miscounts(inOrderOfCounting(overtaken))).toEqual([]);
});

test("a silence counts only from the time that is given", () => {
  expect([0, 1600].map((sinceMs) => longestSilenceMs([flow("1:1 2:2 3:3")], sinceMs))).toEqual([1000, 400]);
});
