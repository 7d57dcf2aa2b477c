// Where a caption's words came from: the caption as words to point at, and the article with what was read.

import { cut, element, isEven, overlaps, relative, strongest } from "./dom.js";
import { addOverlay, partOfPhoto } from "./overlay.js";

const TITLE = -1;
const HINTS = -2;
const WORDS_NAMED = 3;
const WHOLES = { patches: "its crop", faces: "the faces", objects: "the objects" };

/** `photo` is one of the API's, with its `article`. Returns a function that lets go of the selected word. */
export function showEvidence(card, photo) {
  const emptied = (selector) => {
    const old = card.querySelector(selector);
    const fresh = old.cloneNode(); // without its children or listeners
    old.replaceWith(fresh);
    return fresh;
  };
  card.querySelector(".overlay")?.remove();
  const showOnPhoto = photo.attention ? addOverlay(card.querySelector(".frame"), photo.attention) : () => {};
  const pane = new ArticlePane(emptied(".story"), photo);
  const letGo = addWords(emptied(".words"), photo, (word, name) => {
    const attended = hasWeights(word) ? word : null;
    showOnPhoto(attended);
    pane.show(attended?.article, name?.source);
    card.querySelector(".why").textContent = word ? explain(photo, word, name) : invitation(photo);
  });
  letGo();
  return letGo;
}

function invitation({ attention, quote, names }) {
  if (quote) return "This caption quotes the article.";
  if (attention) return "Point at a word, or use the arrow keys on the caption, to see what the model attended to.";
  return names.length ? "Point at a name to find it in the article." : "";
}

/** False for a word of the editor's own, which was put before what the model wrote. */
const hasWeights = (word) => ["article", "patches", "faces", "objects"].some((list) => word?.[list]?.some(Boolean));

/** Says in words what the tints and the overlay show. */
function explain({ attention, quote }, word, name) {
  if (!attention && name.source?.position === HINTS) return `“${name.text}” comes from the photo's names, place or date.`;
  if (!attention) return `“${name.text}” is ${name.supported ? "underlined" : "not"} in the article.`;
  if (!hasWeights(word)) return `“${word.text}” comes from what you gave.`;
  if (quote) return `“${word.text}” is quoted from the article.`;
  const ranked = word.article.map((weight, index) => ({ weight, ...attention.article[index] }));
  ranked.sort((a, b) => b.weight - a.weight);
  const read = [...new Set(ranked.filter((each) => each.weight).map((each) => `“${each.text}”`))];
  const place = (list) => partOfPhoto(attention[list][strongest(word[list])]);
  const even = Object.keys(WHOLES).filter((list) => isEven(word[list]));
  const standsOut = (list) => word[list].length && !even.includes(list);
  const parts = [
    read.length && `${read.slice(0, WORDS_NAMED).join(", ")} in the text`,
    standsOut("patches") && `the ${place("patches")} of the photo`,
    standsOut("faces") && `the face at the ${place("faces")}`,
    standsOut("objects") && `the object at the ${place("objects")}`,
  ].filter(Boolean);
  const ways = [
    parts.length && `most at ${parts.join("; ")}`,
    even.length && `evenly over ${even.map((list) => WHOLES[list]).join(" and ")}`,
  ];
  return `For “${word.text}”, the model looked ${ways.filter(Boolean).join(", and ")}.`;
}

/**
 * Calls onSelect(word, name), with nulls for none. Pointing shows a word for the moment, and a click or the
 * keyboard holds it. Where there is no attention, only names can be selected. Returns a function that lets go.
 */
function addWords(line, photo, onSelect) {
  const words = photo.attention?.words ?? photo.names;
  const stops = [];
  let held = null;

  const select = (stop) => {
    for (const each of stops) each.node.ariaSelected = each === stop;
    onSelect(stop?.word ?? null, stop?.name ?? null);
  };
  const hold = (stop) => {
    held = stop;
    if (stop) for (const each of stops) each.node.tabIndex = each === stop ? 0 : -1;
    select(stop);
  };

  for (const piece of cut(photo.caption, words)) {
    const word = words.find((each) => overlaps(each, piece));
    if (!word) {
      line.append(element("span", { ariaHidden: words.length > 0 }, piece.text));
      continue;
    }
    const name = photo.names.find((each) => overlaps(each, word));
    const node = element("span", { className: "word", role: "option", tabIndex: stops.length ? -1 : 0 }, piece.text);
    const stop = { word, name, node };
    node.classList.toggle("named", Boolean(name));
    if (name && !name.supported) {
      node.classList.add("unsupported");
      node.ariaLabel = `${piece.text}, not in the article`;
    }
    node.addEventListener("pointerenter", () => select(stop));
    for (const type of ["focus", "click"]) node.addEventListener(type, () => hold(stop));
    stops.push(stop);
    line.append(node);
  }

  const list = { role: "listbox", ariaOrientation: "horizontal", ariaLabel: "Words of the caption" };
  for (const [key, value] of Object.entries(list)) line[key] = stops.length ? value : null;
  line.addEventListener("pointerleave", () => select(held));
  line.addEventListener("keydown", (event) => {
    const here = stops.findIndex((stop) => stop.node === event.target);
    const next = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: stops.length - 1 }[event.key];
    if (event.key === "Escape") hold(null);
    if (next === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    stops[next]?.node.focus();
  });
  return () => hold(null);
}

class ArticlePane {
  #pane;
  #pieces = new Map();
  #attended;

  constructor(pane, photo) {
    const { article } = photo;
    this.#pane = pane;
    const attended = photo.attention?.article ?? [];
    const spans = [...attended, ...(photo.read ?? []), photo.quote, ...photo.names.map((name) => name.source)];
    const texts = [
      [HINTS, photo.hints.line, "given"],
      [TITLE, article.title, "headline"],
      ...article.body.map((item, position) => [position, item.text, ""]),
    ];
    for (const [position, text, className] of texts.filter(([, text]) => text)) {
      const here = (span) => span?.position === position;
      const read = position !== HINTS && photo.read?.filter(here);
      const pieces = cut(text, spans.filter(here));
      for (const piece of pieces) {
        piece.node = element("span", {}, piece.text);
        if (read && !read.some((span) => overlaps(span, piece))) piece.node.className = "unread";
      }
      this.#pieces.set(position, pieces);
      pane.append(element("p", { className, dir: "auto" }, ...pieces.map((piece) => piece.node)));
    }
    this.#attended = attended.map((span) => this.#nodesOf(span));
    for (const node of this.#nodesOf(photo.quote)) node.classList.add("quoted");
    this.#reveal(this.#nodesOf(photo.quote)[0] ?? pane.querySelector("p:not(.given, .headline) span:not(.unread)"));
  }

  /** `weights` are for the words that were read, and `source` is where a name stands. Both may be absent. */
  show(weights = [], source = null) {
    const shares = relative(weights);
    this.#attended.forEach((nodes, index) => {
      for (const node of nodes) node.style.setProperty("--weight", shares[index] ?? 0);
    });
    for (const node of this.#pane.querySelectorAll(".origin")) node.classList.remove("origin");
    const origin = this.#nodesOf(source);
    for (const node of origin) node.classList.add("origin");
    this.#reveal(weights.some(Boolean) ? this.#attended[strongest(weights)][0] : origin[0]);
  }

  #nodesOf(span) {
    const pieces = this.#pieces.get(span?.position) ?? [];
    return pieces.filter((piece) => overlaps(piece, span)).map((piece) => piece.node);
  }

  /** Scrolls the pane alone. Moving the page would pull the caption from under the pointer. */
  #reveal(node) {
    const { scrollTop, clientHeight } = this.#pane;
    if (node && (node.offsetTop < scrollTop || node.offsetTop + node.offsetHeight > scrollTop + clientHeight)) {
      this.#pane.scrollTop = node.offsetTop - clientHeight / 3;
    }
  }
}
