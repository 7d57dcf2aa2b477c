// What lies over the photo: patches lit by their weight, and boxes around faces and objects.
// A box is [left, top, right, bottom], as shares of the upright photo.

import { element, isEven, relative, strongest } from "./dom.js";

const KINDS = { faces: "face", objects: "object" };

/** Returns show(word), where null hides the overlay. */
export function addOverlay(frame, attention) {
  const overlay = element("div", { className: "overlay", hidden: true, ariaHidden: true });
  const parts = { patches: attention.patches.length ? addPatches(overlay, attention.patches) : [] };
  for (const [list, kind] of Object.entries(KINDS)) {
    parts[list] = attention[list].map((box) => placed(`box ${kind}`, box));
    for (const part of parts[list]) part.dataset.kind = kind;
    overlay.append(...parts[list]);
  }
  frame.append(overlay);

  return (word) => {
    overlay.hidden = !word;
    for (const [list, elements] of word ? Object.entries(parts) : []) {
      const best = isEven(word[list]) ? null : strongest(word[list]);
      relative(word[list]).forEach((weight, index) => {
        elements[index].style.setProperty("--weight", weight);
        elements[index].classList.toggle("strongest", index === best);
        elements[index].classList.toggle("even", best === null);
      });
    }
  };
}

/** Such as "upper left". */
export function partOfPhoto([left, top, right, bottom]) {
  const third = (from, to) => Math.min(2, Math.floor((3 * (from + to)) / 2));
  const names = [
    ["upper left", "top", "upper right"],
    ["left", "centre", "right"],
    ["lower left", "bottom", "lower right"],
  ];
  return names[third(top, bottom)][third(left, right)];
}

function addPatches(overlay, boxes) {
  const crop = [Math.min, Math.min, Math.max, Math.max].map((pick, side) => pick(...boxes.map((box) => box[side])));
  const picture = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  picture.append(shape("path", { class: "unseen-part", d: outline([0, 0, 1, 1]) + outline(crop) }));
  const patches = boxes.map((box) => {
    const patch = shape("g");
    patch.append(...["patch", "lit"].map((layer) => shape("path", { class: layer, d: outline(box) })));
    return patch;
  });
  picture.append(...patches);
  overlay.append(picture, placed("crop", crop));
  return patches;
}

const outline = ([left, top, right, bottom]) => `M${left} ${top}H${right}V${bottom}H${left}Z`;

function shape(tag, attributes = {}) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function placed(className, [left, top, right, bottom]) {
  const made = element("div", { className });
  const shares = { left, top, width: right - left, height: bottom - top };
  for (const [name, share] of Object.entries(shares)) made.style[name] = `${100 * share}%`;
  return made;
}
