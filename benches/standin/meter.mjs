// What has been called and billed since the harness last asked.

export class Meter {
  /** Grows with each reading, so that a row knows whether it was already written in this one. */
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
