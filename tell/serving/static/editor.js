// The caption to edit and copy, and the alternatives to start from.

import { cut, element, overlaps } from "./dom.js";

const COPIED_FOR_MS = 2000;

/** `id` is unique on the page. */
export function addEditor(editor, photo, published, id) {
  const draft = editor.querySelector("textarea");
  draft.value = photo.caption;
  draft.id = editor.querySelector("label").htmlFor = id;

  const button = editor.querySelector("button");
  button.ariaLive = "polite";
  button.addEventListener("click", async () => {
    button.textContent = (await copy(draft)) ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), COPIED_FOR_MS);
  });

  if (photo.alternatives.length) addChoices(editor.querySelector(".choices"), photo, draft);
  if (published) {
    editor.querySelector(".published").hidden = false;
    editor.querySelector(".published").append(published);
  }
}

/** Each choice keeps its own edits, so that trying another loses nothing. */
function addChoices(choices, photo, draft) {
  const drafts = [photo.caption, ...photo.alternatives];
  const names = [photo.names, ...photo.alternative_names];
  let chosen = 0;
  choices.hidden = false;
  drafts.forEach((text, index) => {
    const radio = element("input", { type: "radio", name: draft.id, checked: index === chosen });
    radio.addEventListener("change", () => {
      drafts[chosen] = draft.value;
      chosen = index;
      draft.value = drafts[chosen];
    });
    choices.append(element("label", {}, radio, element("span", { dir: "auto" }, ...marked(text, names[index]))));
  });
}

function marked(text, names) {
  const unsupported = names.filter((name) => !name.supported);
  return cut(text, unsupported).flatMap((piece) => {
    if (!unsupported.some((name) => overlaps(name, piece))) return piece.text;
    return [
      element("span", { className: "unsupported", title: "Not in the article" }, piece.text),
      element("span", { className: "unseen" }, " (not in the article)"),
    ];
  });
}

async function copy(draft) {
  try {
    await navigator.clipboard.writeText(draft.value);
    return true;
  } catch {
    // Browsers keep the clipboard API from a page that came over plain HTTP from another machine.
    draft.select();
    return document.execCommand("copy");
  }
}
