// Generates a seller's products here, because a million are too many for the harness to send.

/** Returns a product whose item has 300 bytes plus the tag. Each `edition` reprices 1% of them. */
function product(number, edition) {
  const price = 10_000 + (number % 977) + (number % 100 === 0 ? edition : 0);
  const name = `Product ${String(number).padStart(7, "0")}`;
  return { sku: `SKU-${String(number).padStart(7, "0")}`, name, price, description: name.repeat(15).slice(0, 221) };
}

/** Returns JSON lines of the products from `first` to before `end`. */
export function catalogue({ first, end, edition }) {
  const pieces = [];
  for (let start = first; start < end; start += 10_000) {
    const numbers = Array.from({ length: Math.min(10_000, end - start) }, (_, index) => start + index);
    pieces.push(Buffer.from(numbers.map((number) => `${JSON.stringify(product(number, edition))}\n`).join("")));
  }
  return Buffer.concat(pieces);
}

/** Returns whether the table has exactly those products. */
export function isMirrored(table, { first, end, edition }) {
  for (let number = first; number < end; number++) {
    const { sku, name, price, description } = product(number, edition);
    const item = table.peek({ pk: { S: "SELLER#default" }, sk: { S: sku } });
    if (item?.name.S !== name || item.price.N !== String(price) || item.description.S !== description) return false;
  }
  return table.countIn("SELLER#default") === end - first;
}
