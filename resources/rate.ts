/** Traffic over the last few seconds. Rates are measured and held in memory, and no resource stores one. */
export interface Rate {
  readonly packetsPerSecond: number;
  readonly bitsPerSecond: number;
}

export const NO_TRAFFIC: Rate = { packetsPerSecond: 0, bitsPerSecond: 0 };

/** Whether a rate that an agent has sent can be one. */
export const isSound = ({ packetsPerSecond, bitsPerSecond }: Rate): boolean =>
  [packetsPerSecond, bitsPerSecond].every((value) => value >= 0 && value < Infinity);

export function addRates(a: Rate, b: Rate): Rate {
  return {
    packetsPerSecond: a.packetsPerSecond + b.packetsPerSecond,
    bitsPerSecond: a.bitsPerSecond + b.bitsPerSecond,
  };
}

const roughly = (value: number): number => (value < 100 ? Number(value.toPrecision(3)) : Math.round(value));

export const formatPacketRate = (packetsPerSecond: number): string => `${roughly(packetsPerSecond)} packets/s`;

export function formatBitRate(bitsPerSecond: number): string {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(bitsPerSecond) / 3)));
  return `${roughly(bitsPerSecond / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}bps`;
}
