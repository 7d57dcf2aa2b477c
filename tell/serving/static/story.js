// The article beside a photo, with the words that the model attended to tinted.

import { cut, element, overlaps, relative, strongest } from "./dom.js";

const TITLE = -1;
const HINTS = -2;

export class Story {
  #pane;
  #pieces = new Map();
  #attended;
  #start;

  constructor(pane, article, photo) {
    this.#pane = pane;
    const read = photo.attention?.article ?? [];
    const spans = [...read, photo.quote, ...photo.names.map((name) => name.source)].filter(Boolean);
    const texts = [
      [HINTS, article.hints, "hints"],
      [TITLE, article.title, "headline"],
      ...article.body.map((item, position) => [position, item.text, ""]),
    ];
    for (const [position, text, className] of texts.filter(([, text]) => text)) {
      const pieces = cut(text, spans.filter((span) => span.position === position));
      for (const piece of pieces) piece.node = element("span", {}, piece.text);
      this.#pieces.set(position, pieces);
      const paragraph = element("p", { className, dir: "auto" }, ...pieces.map((piece) => piece.node));
      const wasRead = photo.quote || !photo.attention || read.some((span) => span.position === position);
      paragraph.classList.toggle("unread", !wasRead);
      pane.append(paragraph);
    }
    this.#attended = read.map((span) => this.#nodesOf(span));
    for (const node of this.#nodesOf(photo.quote)) node.classList.add("quoted");
    this.#start = this.#nodesOf(photo.quote)[0];
  }

  /** Needs the pane to be on the page. */
  scrollToQuote() {
    this.#reveal(this.#start);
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
