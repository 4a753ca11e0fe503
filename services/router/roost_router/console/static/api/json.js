// JSON whose numbers keep their digits: an approver must see 9007199254740993, not the nearest float.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const MARK = `digits-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

/** A number that a float would write differently. It counts as a number, and prints as it was written. */
export class Digits {
  constructor(text) {
    this.text = text;
  }

  valueOf() {
    return Number(this.text);
  }

  toString() {
    return this.text;
  }
}

export function parse(text) {
  const plain = JSON.parse(text);
  const marked = text.replace(TOKEN, (token) =>
    token[0] === '"' || String(Number(token)) === token ? token : `{"${MARK}":"${token}"}`,
  );
  if (marked.length === text.length) return plain;
  return JSON.parse(marked, (_, value) => (value?.[MARK] ? new Digits(value[MARK]) : value));
}

/** The value of text that may not be JSON at all, such as a model's arguments. */
export function parseOrText(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

export function stringify(value) {
  const marked = JSON.stringify(value, (_, part) => (part instanceof Digits ? { [MARK]: part.text } : part));
  return marked.replace(new RegExp(`\\{"${MARK}":"([^"]+)"\\}`, "g"), "$1");
}
