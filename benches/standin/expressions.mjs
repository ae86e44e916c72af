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

/** Splits a condition at an operator, except inside brackets. */
function operands(text, operator) {
  const found = [];
  const isOpen = (piece) => piece.split("(").length > piece.split(")").length;
  for (const piece of text.split(operator)) {
    found.push(found.length && isOpen(found.at(-1)) ? found.pop() + operator + piece : piece);
  }
  return found;
}

function term(text) {
  if (text.startsWith("(")) return condition(text.slice(1, -1));
  if (text.startsWith("contains")) {
    const [name, member] = parts(/^contains\((#\w+), (:\w+)\)$/, text);
    return (item, call) => item[nameIn(call, name)]?.SS.includes(valueIn(call, member).S) ?? false;
  }
  if (text.startsWith("size")) {
    const [name, limit] = parts(/^size\((#\w+)\) < (:\w+)$/, text);
    return (item, call) => item[nameIn(call, name)]?.SS.length < scalar(valueIn(call, limit));
  }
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
  const choices = operands(text, " OR ").map((all) => operands(all, " AND ").map(term));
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
      const [[type, added]] = Object.entries(valueIn(call, value));
      const old = item[nameIn(call, name)]?.[type];
      const sum = type === "N" ? `${Number(old ?? 0) + Number(added)}` : [...new Set([...(old ?? []), ...added])];
      item[nameIn(call, name)] = { [type]: sum };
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
  /^UPDATE "([^"]+)"((?: SET "[^"]+"=\?)+)((?: REMOVE "[^"]+")*) WHERE ((?:"[^"]+"=\? AND )+)(.+)$/;
const UNTAGGED_OR_LOWER = /^\("([^"]+)" IS MISSING OR "\1"<\?\)$/;
const LOWER_WITH_MEMBER = /^"([^"]+)"<\? AND contains\("([^"]+)",\?\)$/;
const quoted = (text) => [...text.matchAll(/["']([^"']+)["']/g)].map((match) => match[1]);

/** Parses PartiQL. `names` take the parameters in order, and an UPDATE's condition takes the `others`. */
export const statement = cached((text) => {
  if (text.startsWith("INSERT")) {
    const [table, tuple] = parts(INSERT, text);
    return { table, names: quoted(tuple), others: 0 };
  }
  const [table, sets, removes, keys, test] = parts(UPDATE, text);
  const [tag, set] = parts(test.startsWith("(") ? UNTAGGED_OR_LOWER : LOWER_WITH_MEMBER, test);
  const holds = set
    ? (item, [higher, member]) => item[tag]?.S < higher.S && item[set]?.SS.includes(member.S)
    : (item, [higher]) => !(item[tag]?.S >= higher.S);
  return { table, names: quoted(sets + keys), removed: quoted(removes), holds, others: set ? 2 : 1 };
});
