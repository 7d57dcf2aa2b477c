// One photo's card: its names, place and date, the caption to edit and approve, and the others to start from.

import { ask } from "./client.js";
import { day, choiceOf, isSettled } from "./day.js";
import { byId, cut, element, fill, notify, overlaps, setText } from "./dom.js";
import { showEvidence } from "./evidence.js";
import { factsOf, isSame, jobs } from "./jobs.js";

const COPIED_FOR_MS = 2000;
const CHECK_AFTER_MS = 300;
const HINTS = ["names", "place", "date"];

/** Checks take turns, since an edit of the story asks for one from every card. */
let lastCheck = Promise.resolve();

export class Card {
  node = byId("card").content.firstElementChild.cloneNode(true);
  #photo;
  #state = null;
  #preview = null;
  #choices = null;
  #targets = null;
  /** The caption and facts that the warning is for, or will be once the server has answered. */
  #checked = null;
  #shown = null;
  #timer = null;
  #letGo = () => {};

  constructor(photo) {
    this.#photo = photo;
    const on = (selector, type, listener) => this.#part(selector).addEventListener(type, listener);
    const change = (changes) => day.update(photo, changes);
    for (const field of this.node.querySelectorAll("textarea")) {
      field.id = field.previousElementSibling.htmlFor = `${field.className || "alt"}-${photo.id}`;
    }

    on(".caption", "input", ({ target }) => {
      choiceOf(photo).text = target.value;
      change({ approved: false });
    });
    on(".alt textarea", "input", ({ target }) => change({ alt: target.value, approved: false }));
    on(".choices", "change", ({ target }) => change({ chosen: Number(target.value), approved: false }));
    on(".approve", "click", () => change({ approved: !photo.approved }));
    on(".copy", "click", () => this.#copy());
    on(".hints", "input", ({ target }) => change({ [target.name]: target.value }));
    on(".hints", "keydown", ({ key, target, isComposing }) => {
      if (key === "Enter" && target.name && !isComposing) jobs.want([photo], isSettled(photo) ? "yes" : "again");
    });
    on(".again", "click", () => {
      change({ approved: false });
      jobs.want([photo], "again");
    });
    on(".earlier", "click", () => {
      const photos = day.siblingsOf(photo);
      const [other, order] = [photos[photos.indexOf(photo) - 1], photo.order];
      change({ order: other.order });
      day.update(other, { order });
    });
    on(".move", "change", ({ target }) => change({ story: target.value, order: day.nextOrder() }));
    on(".remove", "click", () => {
      day.remove([photo]);
      notify(`Removed ${photo.name}.`, { isError: false, action: { label: "Undo", run: () => day.undoRemoval() } });
    });
    for (const selector of [".picture", ".editor"]) on(selector, "click", () => this.#letGo());
  }

  /** Brings the card up to date. It must be on the page, at `index`. `targets` are the other stories' titles and ids. */
  refresh(index, targets) {
    const photo = this.#photo;
    // A keystroke, in one card or in the story, must not redraw a whole day's cards.
    const state = [day.revision(photo), day.settings.altText, index, targets, jobs.isWriting(photo)];
    if (!isSame(state, this.#state)) this.#draw(targets);
    this.#state = state;
    this.#review(factsOf(photo, index + 1));
  }

  #draw(targets) {
    const photo = this.#photo;
    const { text } = choiceOf(photo);
    this.node.classList.toggle("approved", Boolean(photo.approved));
    this.node.classList.toggle("unread-photo", !photo.isRead);
    this.#part("h3").textContent = photo.name;
    this.#part(".state").textContent = stateOf(photo);
    this.#part(".state").classList.toggle("working", Boolean(jobs.isWriting(photo)));
    this.#say(".problem", photo.error);
    this.#showPicture();
    this.#showTargets(targets);

    fill(this.#part(".caption"), text);
    fill(this.#part(".alt textarea"), photo.alt);
    for (const hint of HINTS) fill(this.#part(".hints").elements[hint], photo[hint]);
    this.#part(".alt").hidden = !day.settings.altText && !photo.alt;
    this.#say(".existing", text !== photo.existing && photo.existing);
    this.#say(".published", photo.published);
    const replaces = photo.existing && text.trim() !== photo.existing;
    Object.assign(this.#part(".approve"), {
      textContent: photo.approved ? "Approved" : replaces ? "Approve, and replace the file's" : "Approve",
      ariaPressed: Boolean(photo.approved),
      disabled: !text.trim(),
    });
    this.#part(".again").textContent = photo.request ? "Write again" : "Write";
    this.#showChoices();
  }

  close() {
    this.#checked = null;
    clearTimeout(this.#timer);
    URL.revokeObjectURL(this.#part("img").src);
    this.node.remove();
  }

  #part(selector) {
    return this.node.querySelector(selector);
  }

  /** Sets the text of a part, or of its last child, and hides a part that has none. */
  #say(selector, text) {
    const part = this.#part(selector);
    part.hidden = !text;
    setText(part.lastElementChild ?? part, text || "");
  }

  /** The server's preview is upright and a JPEG, whatever the file was, so the boxes fit it. */
  #showPicture() {
    const preview = day.file(this.#photo, "preview");
    if (!this.#photo.isRead || !preview || preview === this.#preview) return;
    this.#preview = preview;
    URL.revokeObjectURL(this.#part("img").src);
    this.#part(".frame").style.setProperty("--aspect", this.#photo.aspect);
    Object.assign(this.#part("img"), { src: URL.createObjectURL(preview), alt: this.#photo.name });
  }

  #showTargets(targets) {
    if (isSame(targets, this.#targets)) return;
    this.#targets = targets;
    this.#part(".move").hidden = !targets.length;
    this.#part(".move").replaceChildren(new Option("Move to…", ""), ...targets.map((each) => new Option(...each)));
  }

  /** Each choice keeps its own edits, so that trying another loses nothing. */
  #showChoices() {
    const { id, choices, chosen, existing } = this.#photo;
    const list = this.#part(".choices div");
    if (choices !== this.#choices) {
      this.#choices = choices;
      const radio = (value) => element("input", { type: "radio", name: `choice-${id}`, value });
      list.replaceChildren(...choices.map((_, index) => element("label", {}, radio(index), element("span", { dir: "auto" }))));
    }
    this.#part(".choices").hidden = choices.length < 2;
    choices.forEach((choice, index) => {
      const [radio, words] = list.children[index].children;
      const isEdited = choice.text !== choice.written;
      const whose = choice.text === existing ? "the file's" : isEdited ? "yours" : choice.isEarlier ? "earlier" : "";
      radio.checked = index === chosen;
      words.replaceChildren(...marked(choice.text, isEdited ? [] : choice.result?.names ?? []), " ", element("small", {}, whose));
    });
  }

  /** The model's own caption came with its names. Any other text, or any change of facts, is checked again. */
  #review(facts) {
    const { text, result } = choiceOf(this.#photo);
    const asked = [text, result?.caption, jobs.isPaused, ...Object.values(facts)];
    if (asked.every((value, index) => value === this.#checked?.[index])) return;
    this.#checked = asked;
    clearTimeout(this.#timer);
    const isUnchanged = (key) => result?.facts[key] === facts[key];
    const isAsWritten = result?.caption === text && Object.keys(facts).every(isUnchanged);
    if (!text.trim() || isAsWritten) this.#show(text.trim() && result);
    if (!text.trim() || (isAsWritten && result.isWhole) || jobs.isPaused) return;

    const isSameStory = ["article", "title", "number"].every(isUnchanged);
    const check = async () => {
      if (asked !== this.#checked) return;
      const found = await ask("check", { ...facts, caption: text }).catch((error) => ({ error }));
      if (asked !== this.#checked) return;
      if (!found.error) return this.#show({ ...found, caption: text, read: isSameStory ? result.read : null });
      this.#show(null);
      this.#say(".warning", `The names were not checked. ${found.error.message}`);
    };
    this.#timer = setTimeout(() => (lastCheck = lastCheck.then(check, check)), CHECK_AFTER_MS);
  }

  #show(result) {
    const unsupported = new Set((result?.names ?? []).filter((name) => !name.supported).map((name) => name.text));
    const concerns = [
      unsupported.size && `Not in the article: ${[...unsupported].join(", ")}.`,
      result?.missing_hints?.length && `Left out, or out of order: ${result.missing_hints.join("; ")}.`,
    ];
    this.#say(".warning", concerns.filter(Boolean).join(" "));
    this.#part(".evidence").hidden = !result;
    if (result === this.#shown) return;
    this.#shown = result;
    this.#letGo();
    this.#letGo = result ? showEvidence(this.node, result) : () => {};
  }

  async #copy() {
    const [button, field] = [this.#part(".copy"), this.#part(".caption")];
    try {
      await navigator.clipboard.writeText(field.value);
      button.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard API from a page that came over plain HTTP from another machine.
      field.select();
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), COPIED_FOR_MS);
  }
}

function stateOf(photo) {
  if (photo.error) return "";
  if (!photo.isRead) return "Reading…";
  if (photo.wanted) return jobs.isWriting(photo) ? "Writing…" : "Waiting";
  if (photo.existing && choiceOf(photo).text === photo.existing) return "Has a caption already";
  return photo.request && !choiceOf(photo).text && !isSettled(photo) ? "The model wrote nothing" : "";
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
