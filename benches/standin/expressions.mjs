// The part of DynamoDB's expressions and PartiQL that the functions use. The rest throws.

function cached(compile) {
  const known = new Map();
  return (text) => known.get(text) ?? known.set(text, compile(text)).get(text);
}

function parts(pattern, text) {
  const match = pattern.exec(text.trim());
  if (!match) throw new Error(`not understood: ${text}`);
  return match.slice(1);
}

function placeholder(map, name) {
  if (map?.[name] === undefined) throw new Error(`${name} is not defined`);
  return map[name];
}

const nameIn = (call, name) => (name[0] === "#" ? placeholder(call.ExpressionAttributeNames, name) : name);
const valueIn = (call, name) => placeholder(call.ExpressionAttributeValues, name);
const scalar = (value) => value.S ?? BigInt(value.N);
const COMPARISONS = { "=": (a, b) => a === b, "<": (a, b) => a < b, "<=": (a, b) => a <= b };

function term(text) {
  if (text.startsWith("attribute_")) {
    const [not, name] = parts(/^attribute_(not_)?exists\((#?\w+)\)$/, text);
    return (item, call) => nameIn(call, name) in item === !not;
  }
  const [name, operator, operand] = parts(/^(#?\w+) (=|<|<=) (:\w+)$/, text);
  return (item, call) => {
    const stored = item[nameIn(call, name)];
    return stored !== undefined && COMPARISONS[operator](scalar(stored), scalar(valueIn(call, operand)));
  };
}

/** Compiles a ConditionExpression to a test of (item, call). */
export const condition = cached((text) => {
  const choices = text.split(" OR ").map((all) => all.split(" AND ").map(term));
  return (item, call) => choices.some((all) => all.every((holds) => holds(item, call)));
});

const ACTIONS = {
  SET(text) {
    const [name, source, value] = parts(/^(#?\w+) ?= ?(?:if_not_exists\((\w+), )?(:\w+)\)?$/, text);
    return (item, call) => (item[nameIn(call, name)] = (source && item[source]) ?? valueIn(call, value));
  },
  REMOVE(text) {
    const [name] = parts(/^(#?\w+)$/, text);
    return (item, call) => delete item[nameIn(call, name)];
  },
  ADD(text) {
    const [name, value] = parts(/^(#?\w+) (:\w+)$/, text);
    return (item, call) => {
      const [{ N, SS }, old] = [valueIn(call, value), item[nameIn(call, name)]];
      const sum = SS ? { SS: [...new Set([...(old?.SS ?? []), ...SS])] } : { N: `${Number(old?.N ?? 0) + Number(N)}` };
      item[nameIn(call, name)] = sum;
    };
  },
  DELETE(text) {
    const [name, value] = parts(/^(\w+) (:\w+)$/, text);
    return (item, call) => {
      const SS = item[name]?.SS.filter((member) => !valueIn(call, value).SS.includes(member));
      if (SS?.length) item[name] = { SS };
      else delete item[name];
    };
  },
};

/** Compiles an UpdateExpression to a function that changes the item, given (item, call). */
export const update = cached((text) => {
  const clauses = text.split(/ (?=(?:SET|REMOVE|ADD|DELETE) )/).map((clause) => parts(/^(\w+) (.+)$/, clause));
  // A comma inside brackets does not separate actions.
  const changes = clauses.flatMap(([verb, actions]) => actions.split(/,(?![^(]*\))/).map(ACTIONS[verb]));
  return (item, call) => changes.forEach((change) => change(item, call));
});

const INSERT = /^INSERT INTO "([^"]+)" VALUE \{('[^']+':\?(?:,'[^']+':\?)*)\}$/;
const UPDATE =
  /^UPDATE "([^"]+)"((?: SET "[^"]+"=\?)+)((?: REMOVE "[^"]+")*) WHERE ((?:"[^"]+"=\? AND )+)\("([^"]+)" IS MISSING OR "\5"<\?\)$/;
const quoted = (text) => [...text.matchAll(/["']([^"']+)["']/g)].map((match) => match[1]);

/** Parses PartiQL. `names` take the parameters in order. An UPDATE's last is compared to `tag`. */
export const statement = cached((text) => {
  if (text.startsWith("INSERT")) {
    const [table, tuple] = parts(INSERT, text);
    return { table, names: quoted(tuple) };
  }
  const [table, sets, removes, keys, tag] = parts(UPDATE, text);
  return { table, names: quoted(sets + keys), removed: quoted(removes), tag };
});
