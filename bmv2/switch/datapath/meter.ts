/** Rates are per second. They and the bursts are in the meter's unit, packets or bytes. */
export interface MeterRates {
  cir: bigint;
  cburst: bigint;
  pir: bigint;
  pburst: bigint;
}

const [GREEN, YELLOW, RED] = [0, 1, 2];

/** The two-rate, three-colour meter of RFC 2698. Its buckets start full. */
export class Meter {
  private readonly committed: Bucket;
  private readonly peak: Bucket;

  constructor(readonly rates: MeterRates) {
    this.committed = new Bucket(Number(rates.cir), Number(rates.cburst));
    this.peak = new Bucket(Number(rates.pir), Number(rates.pburst));
  }

  colour(amount: number, nowUs: number): number {
    if (!this.peak.take(amount, nowUs)) return RED;
    return this.committed.take(amount, nowUs) ? GREEN : YELLOW;
  }
}

class Bucket {
  private tokens: number;
  private filledUs = 0;

  constructor(
    private readonly perSecond: number,
    private readonly burst: number,
  ) {
    this.tokens = burst;
  }

  take(amount: number, nowUs: number): boolean {
    this.tokens = Math.min(this.burst, this.tokens + ((nowUs - this.filledUs) * this.perSecond) / 1e6);
    this.filledUs = nowUs;
    if (this.tokens < amount) return false;
    this.tokens -= amount;
    return true;
  }
}
