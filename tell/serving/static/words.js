// The caption as words that can be pointed at, tapped, or reached with the arrow keys.

import { cut, element, overlaps } from "./dom.js";

/**
 * Calls onSelect(word, name), with nulls for none. Pointing shows a word for the moment, and a click or the
 * keyboard holds it. Where there is no attention, only names can be selected. Returns a function that lets go.
 */
export function addWords(line, photo, onSelect) {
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

  if (stops.length) Object.assign(line, { role: "listbox", ariaOrientation: "horizontal", ariaLabel: "Words of the caption" });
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
