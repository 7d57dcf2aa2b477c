// One photo's card, which joins its caption's words to the photo and the article.

import { element, isEven, strongest } from "./dom.js";
import { addEditor } from "./editor.js";
import { addOverlay, partOfPhoto } from "./overlay.js";
import { Story } from "./story.js";
import { addWords } from "./words.js";

const WORDS_NAMED = 3;
const WHOLES = { patches: "its crop", faces: "the faces", objects: "the objects" };

export function addCard(cards, article, photo) {
  const title = `Photo ${cards.children.length + 1}`;
  if (photo.error) {
    const reason = element("p", { className: "problem" }, `${title} has no caption. ${photo.error}`);
    cards.append(element("article", { className: "card failed" }, reason));
    return;
  }
  const card = document.querySelector("#card").content.firstElementChild.cloneNode(true);
  const part = (selector) => card.querySelector(selector);
  part("h3").textContent = title;

  const showOnPhoto = addPicture(part(".picture"), photo, title);
  const story = new Story(part(".story"), article, photo);
  const letGo = addWords(part(".words"), photo, (word, name) => {
    const attended = hasWeights(word) ? word : null;
    showOnPhoto(attended);
    story.show(attended?.article, name?.source);
    part(".why").textContent = word ? explain(photo, word, name) : invitation(photo);
  });
  letGo();
  for (const selector of [".picture", ".editor"]) part(selector).addEventListener("click", letGo);

  const unsupported = new Set(photo.names.filter((name) => !name.supported).map((name) => name.text));
  const concerns = [
    unsupported.size && `Not in the article: ${[...unsupported].join(", ")}.`,
    photo.missing_hints?.length && `Left out of the caption: ${photo.missing_hints.join(", ")}.`,
  ].filter(Boolean);
  part(".warning").hidden = !concerns.length;
  if (concerns.length) part(".warning").append(`${concerns.join(" ")} Check before you publish.`);

  const published = article.body[photo.position]?.caption;
  addEditor(part(".editor"), photo, published, `draft-${cards.children.length}`);
  cards.append(card);
  story.scrollToQuote();
}

/** The server's preview is upright and a JPEG, whatever the file was, so the boxes fit it. */
function addPicture(picture, { preview, attention, warning }, title) {
  if (!preview) {
    picture.replaceChildren(element("p", {}, `Captioned from the text alone. ${warning ?? ""}`));
    return () => {};
  }
  const frame = picture.querySelector(".frame");
  frame.style.setProperty("--aspect", preview.width / preview.height);
  Object.assign(frame.querySelector("img"), { src: preview.url, alt: title });
  return attention ? addOverlay(frame, attention) : () => {};
}

function invitation({ caption, attention, quote, names }) {
  if (!caption) return "The model wrote nothing for this photo. Try giving the names that you know.";
  if (quote) return "This caption quotes the article. A trained model writes its own, and shows what it attended to.";
  if (attention) return "Point at a word, or use the arrow keys on the caption, to see what the model attended to.";
  return names.length ? "Point at a name to find it in the article." : "";
}

/** False for a word of the editor's own, which was put before what the model wrote. */
const hasWeights = (word) => ["article", "patches", "faces", "objects"].some((list) => word?.[list]?.some(Boolean));

/** Says in words what the tints and the overlay show. */
function explain({ attention, quote }, word, name) {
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
