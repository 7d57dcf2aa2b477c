// Searches and sorts all the examples, and draws only the page of them that is in view.

const PAGE_SIZE = 20;
const QUOTED_CHARACTERS = 50;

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
  return lower.normalize("NFD").replace(/[\u0300-\u036f]/g, "").replace(/[‘’]/g, "'").replace(/\u00a0/g, " ");
}

function searchTerms() {
  const terms = fold(fields.search.value).replace(/[“”]/g, '"').match(/"[^"]*"?|[^\s"]+/g) ?? [];
  return terms.map((term) => term.replaceAll('"', "").trim()).filter(Boolean);
}

function shownRuns() {
  return switches.filter((each) => each.checked).map((each) => Number(each.value));
}

// Folded texts are made at the first search that needs them.
function has(example, term, shown, isDeep) {
  example.folded ??= fold([example.reference, titleOf(example), example.id].join("\n"));
  const inCaption = (caption) => caption && (caption.folded ??= fold(caption.text)).includes(term);
  if (example.folded.includes(term) || shown.some((run) => inCaption(example.captions[run]))) return true;
  const article = isDeep && articles[example.article];
  return Boolean(article) && (article.folded ??= fold(article.paragraphs.join("\n"))).includes(term);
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
  turnTo(0);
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
  const term = searchTerms().find((each) => !fold(card.textContent).includes(each));
  const text = term && articles[example.article]?.paragraphs.find((each) => fold(each).includes(term));
  if (!text) return;
  const at = fold(text).indexOf(term);
  const quote = text.slice(Math.max(0, at - QUOTED_CHARACTERS), at + term.length + QUOTED_CHARACTERS);
  card.querySelector(".story").prepend(element("p", { className: "aside found" }, `Found in the article: …${quote}…`));
}

function turnAndScroll(wanted) {
  const before = page;
  turnTo(wanted);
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
      for (let at = text.indexOf(term); at >= 0; at = text.indexOf(term, at + term.length)) {
        const ends = { startContainer: node, startOffset: at, endContainer: node, endOffset: at + term.length };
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

controls.addEventListener("input", select);
controls.addEventListener("submit", (event) => event.preventDefault());
byId("cards").addEventListener("click", highlightSearch); // for an article that has just been opened
byId("previous").addEventListener("click", () => turnAndScroll(page - 1));
byId("next").addEventListener("click", () => turnAndScroll(page + 1));
byId("page").addEventListener("change", (event) => turnAndScroll(event.target.value - 1));
select();
