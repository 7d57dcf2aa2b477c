// Draws one example. Text from the data only ever becomes text nodes.
"use strict";

const { examples, articles, runs } = JSON.parse(document.getElementById("data").textContent);

// An example's address is its id, which outlasts a new report, unless that is missing or taken.
const byAddress = new Map();
examples.forEach((example, number) => {
  example.address = example.id && !byAddress.has(example.id) ? example.id : `~${number + 1}`;
  byAddress.set(example.address, example);
});

const NEARBY_CHARACTERS = 260;
const VERDICTS = {
  right: "Right: the reference has this name",
  wrong: "Wrong: the reference lacks this name",
  missed: "Missed: only the reference has this name",
};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function mark(text, verdict) {
  return element("mark", verdict ? { className: verdict, title: VERDICTS[verdict] } : {}, text);
}

function aside(...children) {
  return element("p", { className: "aside" }, ...children);
}

/** Spans are [start, end, verdict]. They count code points, as Python does. */
function markedText(text, spans) {
  if (!text.trim()) return aside("The caption is empty.");
  const characters = Array.from(text);
  const paragraph = element("p", { className: "text", dir: "auto" });
  let cursor = 0;
  for (const [start, end, verdict] of spans) {
    paragraph.append(characters.slice(cursor, start).join(""), mark(characters.slice(start, end).join(""), verdict));
    cursor = end;
  }
  paragraph.append(characters.slice(cursor).join(""));
  return paragraph;
}

function referenceNames(example) {
  const characters = Array.from(example.reference);
  return example.names.map(([start, end]) => characters.slice(start, end).join(""));
}

function drawReference(example, shown) {
  const captions = shown.map((run) => example.captions[run]).filter(Boolean);
  const allMiss = (index) => captions.length > 0 && captions.every((each) => each.missed?.includes(index));
  const spans = example.names.map(([start, end], index) => [start, end, allMiss(index) ? "missed" : null]);
  const header = element("header", {}, element("strong", {}, "Reference"));
  return element("div", { className: "caption reference" }, header, markedText(example.reference, spans));
}

function drawCaption(example, run) {
  const caption = example.captions[run];
  const header = element("header", {}, element("strong", {}, runs[run].name));
  const block = element("div", { className: `caption row-${runs[run].row % 8}` }, header);
  if (!caption) {
    block.append(aside("This run has no caption for this photo."));
    return block;
  }
  header.append(element("small", {}, `CIDEr ${caption.cider.toFixed(1)} · ROUGE ${caption.rouge.toFixed(1)}`));
  const spans = (caption.names ?? []).map(([start, end, isRight]) => [start, end, isRight ? "right" : "wrong"]);
  block.append(markedText(caption.text, spans));
  const names = referenceNames(example);
  const missed = [...new Set((caption.missed ?? []).map((index) => names[index]))];
  if (missed.length) block.append(aside("Missed:", ...missed.flatMap((name) => [" ", mark(name, "missed")])));
  if (caption.unsupported) block.append(aside(`Not in the article: ${caption.unsupported.join(", ")}`));
  return block;
}

function escapeForPattern(text) {
  return text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
}

/** The reference's names are in bold, and a rule stands where the photo does. */
function drawParagraphs(paragraphs, place, example) {
  const names = referenceNames(example).sort((one, other) => other.length - one.length);
  const anyName = names.map(escapeForPattern).join("|");
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])(${anyName})(?![\\p{L}\\p{N}])`, "u");
  const drawn = paragraphs.map((text) => {
    const pieces = anyName ? text.split(pattern) : [text];
    return element("p", { dir: "auto" }, ...pieces.map((each, index) => (index % 2 ? element("b", {}, each) : each)));
  });
  if (place !== null) drawn.splice(place, 0, element("p", { className: "place" }, "Photo"));
  return drawn;
}

/** The paragraphs next to the photo, cut to about `room` characters. `side` is -1 before it, and 1 after. */
function nearby(paragraphs, side, room) {
  const kept = [];
  for (const text of side < 0 ? [...paragraphs].reverse() : paragraphs) {
    if (room < NEARBY_CHARACTERS / 3) break;
    if (text.length <= room) kept.push(text);
    else if (side < 0) kept.push(`… ${text.slice(-room).replace(/^\S*\s/, "")}`);
    else kept.push(`${text.slice(0, room).replace(/\s\S*$/, "")} …`);
    room -= text.length;
  }
  return side < 0 ? kept.reverse() : kept;
}

function drawStory(example, card) {
  const story = element("div", { className: "story" });
  const article = articles[example.article];
  if (!article?.paragraphs.length) {
    story.append(aside(article ? "The article has no text." : "The article was not found."));
    return story;
  }
  const { paragraphs } = article;
  // Photos that follow all the text, as in GoodNews, have no true place, and the lead says most.
  const isPlaced = example.place !== null && example.place < paragraphs.length;
  const place = isPlaced ? example.place : 0;
  const room = NEARBY_CHARACTERS * (place ? 1 : 2);
  const before = nearby(paragraphs.slice(0, place), -1, room);
  const near = [...before, ...nearby(paragraphs.slice(place), 1, room)];
  story.append(...drawParagraphs(near, isPlaced ? before.length : null, example));
  if (article.excerpt) story.append(aside("This file holds only this much of the article."));
  else if (near.join() !== paragraphs.join()) story.append(wholeArticleButton(example, card));
  return story;
}

function wholeArticleButton(example, card) {
  const button = element("button", { type: "button", ariaExpanded: "false" }, "Whole article");
  button.addEventListener("click", () => {
    const open = card.querySelector(".whole");
    button.ariaExpanded = String(!open);
    button.textContent = open ? "Whole article" : "Close the article";
    if (open) return open.remove();
    const paragraphs = drawParagraphs(articles[example.article].paragraphs, example.place, example);
    const whole = element("div", { className: "whole", tabIndex: 0 }, ...paragraphs);
    card.append(whole);
    whole.scrollTop = (whole.querySelector(".place")?.offsetTop ?? 0) - whole.clientHeight / 2;
    whole.scrollIntoView({ block: "nearest" });
  });
  return button;
}

function drawPhoto(example) {
  if (example.photo) return element("img", { className: "photo", src: example.photo, alt: example.reference });
  const why = example.photo === null ? "The image was not found, or cannot be read." : "This photo is not embedded.";
  return element("p", { className: "photo" }, why);
}

function titleOf(example) {
  return articles[example.article]?.title || example.title || "";
}

function drawHeading(example) {
  const { url, date } = articles[example.article] ?? {};
  const title = titleOf(example);
  const isWeb = /^https?:\/\//i.test(url ?? "");
  const link = isWeb && element("a", { href: url, rel: "noreferrer", target: "_blank" }, title || url);
  const heading = (link || title) && element("h3", { dir: "auto" }, link || title);
  const facts = element("small", {}, [date, example.id].filter(Boolean).join(" · "));
  const own = element("a", { href: `#${new URLSearchParams({ example: example.address })}` }, "Link to this example");
  return element("header", {}, heading, facts, own);
}

function drawCard(example, shown) {
  const card = element("article", { className: "card panel" });
  const captions = [drawReference(example, shown), ...shown.map((run) => drawCaption(example, run))];
  const column = element("div", { className: "captions" }, ...captions);
  card.append(drawHeading(example), drawPhoto(example), column, drawStory(example, card));
  return card;
}
