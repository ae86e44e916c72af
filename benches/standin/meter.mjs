// Counts what has been called and billed since the harness last asked.

export class Meter {
  /** The number of calls to `take`, which shows whether a row was written since the last call. */
  period = 0;
  #counts = {};

  add(name, amount = 1) {
    this.#counts[name] = (this.#counts[name] ?? 0) + amount;
  }

  take() {
    const counts = this.#counts;
    this.#counts = {};
    this.period += 1;
    return counts;
  }
}
