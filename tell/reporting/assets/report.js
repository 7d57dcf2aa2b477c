// The report's examples: first how one is drawn, then the list. Text from the data only ever becomes text nodes.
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

// The list searches and sorts all the examples, and draws only the page of them that is in view. The view is kept in the address.

const PAGE_SIZE = 20;
const QUOTED_CHARACTERS = 50;
// Letters and marks that Unicode does not take apart into ASCII and accents.
const PLAIN_FORMS = {
  ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th",
  "‘": "'", "’": "'", "“": '"', "”": '"', "‐": "-", "–": "-", "\u00a0": " ",
};

const byId = (id) => document.getElementById(id);
const controls = byId("controls");
const fields = controls.elements;
const switches = [...controls.querySelectorAll("[name=run]")];

const mean = (values) => values.reduce((sum, each) => sum + each, 0) / values.length;
const spread = (values) => Math.max(...values) - Math.min(...values);
const cider = (caption) => caption.cider;
const rouge = (caption) => caption.rouge;
const named = (isRight) => (caption) => (caption.names ?? []).filter((name) => name[2] === isRight).length;

// Each caption has a value, and those of one example are combined. With a sign of 1, the highest comes first.
const ORDERS = {
  "": { label: "Order of evaluation" },
  "cider-high": { label: "CIDEr, highest first", value: cider, sign: 1 },
  "cider-low": { label: "CIDEr, lowest first", value: cider, sign: -1 },
  "rouge-high": { label: "ROUGE, highest first", value: rouge, sign: 1 },
  "rouge-low": { label: "ROUGE, lowest first", value: rouge, sign: -1 },
  right: { label: "Most right names", value: named(1), sign: 1 },
  wrong: { label: "Most wrong names", value: named(0), sign: 1 },
  missed: { label: "Most missed names", value: (caption) => caption.missed?.length ?? 0, sign: 1 },
  gap: { label: "Widest gap in CIDEr", value: cider, sign: 1, combine: spread },
};

let matches = [];
let page = 0;

/** The same for any letter case, accent and kind of apostrophe. */
function fold(text) {
  const lower = text.toLowerCase();
  if (/^[ -~\n]*$/.test(lower)) return lower;
  return lower.normalize("NFD").replace(/[\u0300-\u036f]/g, "").replace(/[^ -~]/g, (each) => PLAIN_FORMS[each] ?? each);
}

/** As patterns. What is in quotes matches whole words alone. */
function searchTerms() {
  const terms = fold(fields.search.value).match(/"[^"]*"?|[^\s"]+/g) ?? [];
  return terms.flatMap((term) => {
    const words = escapeForPattern(term.replaceAll('"', "").trim());
    const pattern = term.startsWith('"') ? `(?<![\\p{L}\\p{N}])${words}(?![\\p{L}\\p{N}])` : words;
    return words ? [new RegExp(pattern, "gu")] : [];
  });
}

function shownRuns() {
  return switches.filter((each) => each.checked).map((each) => Number(each.value));
}

// Folded texts are made at the first search that needs them.
function has(example, term, shown, isDeep) {
  example.folded ??= fold([example.reference, titleOf(example), example.id].join("\n"));
  const inCaption = (caption) => caption && (caption.folded ??= fold(caption.text)).search(term) >= 0;
  if (example.folded.search(term) >= 0 || shown.some((run) => inCaption(example.captions[run]))) return true;
  const article = isDeep && articles[example.article];
  return Boolean(article) && (article.folded ??= fold(article.paragraphs.join("\n"))).search(term) >= 0;
}

function sorted(list, { value, sign, combine = mean }, basis) {
  const merit = (example) => {
    const values = basis.map((run) => example.captions[run]).filter(Boolean).map(value);
    return values.length ? sign * combine(values) : -Number.MAX_VALUE;
  };
  const ranked = list.map((example) => [merit(example), example]);
  // Many captions tie, at 0 above all, and those with a photo are of more use.
  ranked.sort(([one, first], [other, second]) => other - one || Boolean(second.photo) - Boolean(first.photo));
  return ranked.map(([, example]) => example);
}

function select() {
  const [terms, shown, order] = [searchTerms(), shownRuns(), ORDERS[fields.order.value]];
  const [isDeep, needsPhoto] = [fields.deep.checked, fields.pictured.checked];
  matches = examples.filter(
    (example) => (example.photo || !needsPhoto) && terms.every((term) => has(example, term, shown, isDeep)),
  );
  fields.basis.disabled = !order.value || Boolean(order.combine);
  const basis = fields.basis.value && !fields.basis.disabled ? [Number(fields.basis.value)] : shown;
  if (order.value) matches = sorted(matches, order, basis);
}

/** What differs from a fresh page, as the part of an address after "#". */
function viewAddress() {
  const hidden = switches.filter((each) => !each.checked).map((each) => ["hide", runs[each.value].name]);
  const view = [
    ["search", fields.search.value],
    ["order", fields.order.value],
    ["basis", runs[fields.basis.value]?.name],
    ...hidden,
    ["articles", !fields.deep.checked && "no"],
    ["pictured", fields.pictured.checked && "yes"],
    ["page", page > 0 && page + 1],
  ];
  return `#${new URLSearchParams(view.filter(([, value]) => value))}`;
}

let wasTyping = false;

/** One search is one step back, however many keys it took. */
function remember(isTyping = false) {
  if (viewAddress() !== (location.hash || "#")) history[isTyping && wasTyping ? "replaceState" : "pushState"](null, "", viewAddress());
  wasTyping = isTyping;
}

/** Returns whether the address names a view that has yet to be scrolled to. */
function showAddress() {
  const view = new URLSearchParams(location.hash.slice(1));
  const basis = runs.findIndex((run) => run.name === view.get("basis"));
  fields.search.value = view.get("search") ?? "";
  fields.order.value = [...fields.order.options].some((each) => each.value === view.get("order")) ? view.get("order") : "";
  fields.basis.value = basis < 0 ? "" : basis;
  for (const each of switches) each.checked = !view.getAll("hide").includes(runs[each.value].name);
  fields.deep.checked = !view.has("articles");
  fields.pictured.checked = view.has("pictured");
  wasTyping = false;
  select();
  const place = matches.indexOf(byAddress.get(view.get("example")));
  turnTo(place < 0 ? view.get("page") - 1 : place / PAGE_SIZE);
  const card = place >= 0 && byId("cards").children[place % PAGE_SIZE];
  if (card) {
    card.classList.add("addressed");
    card.scrollIntoView();
  }
  return [...view.values()].some(Boolean) && !card;
}

function turnTo(wanted) {
  const pages = Math.max(1, Math.ceil(matches.length / PAGE_SIZE));
  page = Math.min(Math.max(Math.trunc(wanted) || 0, 0), pages - 1);
  const [first, shown] = [page * PAGE_SIZE, shownRuns()];
  const cards = matches.slice(first, first + PAGE_SIZE).map((example) => drawCard(example, shown));
  cards.forEach((card, index) => quoteHiddenMatch(card, matches[first + index]));
  const nothing = element("p", { className: "nothing" }, "Nothing matches. Try fewer words.");
  byId("cards").replaceChildren(...(cards.length ? cards : [nothing]));

  const number = (value) => value.toLocaleString("en");
  const range = cards.length ? `${number(first + 1)}–${number(first + cards.length)} of ` : "";
  const noun = matches.length < examples.length ? "found" : matches.length === 1 ? "example" : "examples";
  byId("status").textContent = `${range}${number(matches.length)} ${noun}`;
  byId("page").value = page + 1;
  byId("pages").textContent = number(pages);
  byId("previous").ariaDisabled = String(page === 0);
  byId("next").ariaDisabled = String(page === pages - 1);
  highlightSearch();
}

/** Says why an example was found, where that is in a part of the article that the card does not show. */
function quoteHiddenMatch(card, example) {
  const term = searchTerms().find((each) => fold([...card.querySelectorAll("h3, small, p")].map((part) => part.textContent).join("\n")).search(each) < 0);
  const text = term && articles[example.article]?.paragraphs.find((each) => fold(each).search(term) >= 0);
  if (!text) return;
  const [{ 0: found, index: at }] = fold(text).matchAll(term);
  const quote = text.slice(Math.max(0, at - QUOTED_CHARACTERS), at + found.length + QUOTED_CHARACTERS);
  card.querySelector(".story").prepend(element("p", { className: "aside found" }, `Found in the article: …${quote}…`));
}

function turnAndScroll(wanted) {
  const before = page;
  turnTo(wanted);
  remember();
  const overshoot = controls.getBoundingClientRect().bottom;
  if (page !== before && overshoot < 0) scrollBy(0, overshoot);
}

function highlightSearch() {
  if (!CSS.highlights) return;
  const [terms, highlight] = [searchTerms(), new Highlight()];
  const walker = document.createTreeWalker(byId("cards"), NodeFilter.SHOW_TEXT);
  while (terms.length && walker.nextNode()) {
    const node = walker.currentNode;
    const text = fold(node.data);
    if (text.length !== node.length) continue; // its places would be off
    for (const term of terms) {
      for (const { 0: found, index: at } of text.matchAll(term)) {
        const ends = { startContainer: node, startOffset: at, endContainer: node, endOffset: at + found.length };
        highlight.add(new StaticRange(ends));
      }
    }
  }
  CSS.highlights.set("found", highlight);
}

for (const [name, { label, combine }] of Object.entries(ORDERS)) {
  if (!combine || runs.length > 1) fields.order.append(new Option(label, name));
}
fields.basis.append(...runs.map((run, number) => new Option(run.name, number)));
byId("basis").hidden = byId("runs").hidden = runs.length < 2;
byId("pictured").hidden = new Set(examples.map((example) => Boolean(example.photo))).size < 2;

controls.addEventListener("input", ({ target }) => {
  select();
  turnTo(target.name === "run" ? page : 0);
  remember(target.name === "search");
});
controls.addEventListener("submit", (event) => event.preventDefault());
byId("cards").addEventListener("click", highlightSearch); // for an article that has just been opened
byId("previous").addEventListener("click", () => turnAndScroll(page - 1));
byId("next").addEventListener("click", () => turnAndScroll(page + 1));
byId("page").addEventListener("change", (event) => turnAndScroll(event.target.value - 1));
// These links would put a section in the address, in place of the view.
for (const link of document.querySelectorAll(".masthead a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.hash).scrollIntoView();
  });
}
addEventListener("hashchange", showAddress);
if (showAddress()) controls.scrollIntoView();
