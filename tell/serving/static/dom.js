// Text reaches the page only as text nodes. The Content-Security-Policy forbids setting markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Cuts text at both ends of every span. The API counts code points, where a string counts UTF-16 units. */
export function cut(text, spans) {
  const characters = Array.from(text);
  const edges = new Set([0, characters.length, ...spans.flatMap(({ start, end }) => [start, end])]);
  const sorted = [...edges].sort((a, b) => a - b);
  return sorted.slice(1).map((end, index) => {
    const start = sorted[index];
    return { start, end, text: characters.slice(start, end).join("") };
  });
}

export const overlaps = (a, b) => a.start < b.end && b.start < a.end;

/** Each weight as a share of the greatest. */
export function relative(weights) {
  const greatest = Math.max(0, ...weights);
  return weights.map((weight) => (greatest ? weight / greatest : 0));
}

export const strongest = (weights) => weights.indexOf(Math.max(...weights));

const STANDS_OUT = 1.15; // times the mean

/** Whether several weights are so alike that naming the strongest would mislead. */
export function isEven(weights) {
  const mean = weights.reduce((sum, weight) => sum + weight, 0) / weights.length;
  return weights.length > 1 && Math.max(...weights) < STANDS_OUT * mean;
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const byId = (id) => document.getElementById(id);

/** Leaves a node alone if it has the text already, so that a screen reader does not say it again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Leaves a field alone if it has the value already, so that the caret stays where it is. */
export function fill(field, value) {
  if (field.value !== value) field.value = value;
}

/** Shows a message at the foot of the window, which is always in view. `action` is {label, run}. */
export function notify(message, { action = null, isError = true } = {}) {
  const notice = byId("notice");
  notice.hidden = !message;
  notice.classList.toggle("error", isError);
  notice.querySelector("p").textContent = message;
  byId("token-form").hidden = true;
  Object.assign(byId("notice-action"), { hidden: !action, textContent: action?.label ?? "" });
  byId("notice-action").onclick = () => {
    notify("");
    action.run();
  };
}
