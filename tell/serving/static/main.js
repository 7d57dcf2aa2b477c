// The page: the day's stories, the form of the open one, its cards, and the bar that says how the work is going.

import { Card } from "./card.js";
import { TokenNeeded, Unavailable, ask, health, keepToken, takeTokenFromLink } from "./client.js";
import { day, choiceOf, isSettled, titleOf } from "./day.js";
import { byId, count, element, fill, notify, setText } from "./dom.js";
import { download } from "./downloads.js";
import { addExample, addFiles, listenForFiles } from "./intake.js";
import { isSame, jobs, needsWriting } from "./jobs.js";

const STYLE_NAMES = { plain: "Plain: one short sentence", ap: "AP: who, what, where and when" };
const IS_STORY_FILE = /^(story|article)\.(txt|md|html?)$/i;
const oneColumn = matchMedia("(max-width: 56rem)");
const fields = byId("story").elements;
const cards = new Map();
let tabs = null;
/** What the page itself is waiting for, such as a download. */
let activity = "";

// What is shown

let isRefreshDue = false;
function refreshSoon() {
  if (isRefreshDue) return;
  isRefreshDue = true;
  // After the queues have had their turn, and once for any number of changes.
  queueMicrotask(() => queueMicrotask(refresh));
}

function refresh() {
  isRefreshDue = false;
  const { story, settings } = day;
  if (!story) return void day.addStory();
  fill(fields.headline, story.title);
  fill(fields.article, story.text);
  fill(fields.url, story.address ?? "");
  fields.source.value = story.byUrl ? "url" : "text";
  for (const part of document.querySelectorAll("[data-source]")) part.hidden = part.dataset.source !== fields.source.value;
  fill(fields.style, settings.style);
  fill(fields.ownStyle, settings.ownStyle);
  fields.altText.checked = settings.altText;
  byId("own-style").hidden = settings.style !== "own";
  byId("undo").hidden = !day.lastRemoval;
  byId("clear-day").hidden = day.stories.length < 2;
  showTabs();
  showCards();
  showProgress();
}

function showTabs() {
  const shown = day.stories.map((story) => {
    const photos = day.photosOf(story);
    const title = story.isExample ? "Example (synthetic)" : day.isBlank(story) ? "Empty story" : titleOf(story);
    return [story.id, title, `${photos.filter((photo) => photo.approved).length}/${photos.length}`, story === day.story];
  });
  if (isSame(shown, tabs)) return;
  tabs = shown;
  const hadFocus = byId("tabs").contains(document.activeElement);
  const buttons = shown.map(([id, title, tally, isOpen]) => {
    const parts = [element("span", { dir: "auto" }, title), element("small", { title: "Photos approved" }, tally)];
    return element("button", { type: "button", ariaCurrent: isOpen, onclick: () => openStory(id) }, ...parts);
  });
  byId("tabs").replaceChildren(...buttons);
  const open = buttons[shown.findIndex((tab) => tab.at(-1))];
  byId("tabs").scrollLeft = open.offsetLeft + open.offsetWidth - byId("tabs").offsetLeft - byId("tabs").clientWidth;
  if (hadFocus) open.focus();
}

function showCards() {
  const photos = day.photosOf(day.story);
  for (const [photo, card] of cards) {
    if (photos.includes(photo)) continue;
    card.close();
    cards.delete(photo);
  }
  const others = day.stories.filter((story) => story !== day.story);
  const targets = others.map((story) => [titleOf(story).slice(0, 60), story.id]);
  photos.forEach((photo, index) => {
    if (!cards.has(photo)) cards.set(photo, new Card(photo));
    const [card, there] = [cards.get(photo), byId("cards").children[index] ?? null];
    if (card.node !== there) byId("cards").insertBefore(card.node, there); // moving a card takes its focus
    card.refresh(index, targets);
  });
}

function showProgress() {
  const { photos } = day;
  const number = (test) => photos.filter(test).length;
  const [waiting, unread] = [number((photo) => photo.wanted), number((photo) => !photo.isRead && !photo.error)];
  const [approved, failed] = [number((photo) => photo.approved), number((photo) => photo.error)];
  const working = !jobs.isPaused && ((waiting && `Writing ${count(waiting, "caption")}…`) || (unread && `Reading ${count(unread, "photo")}…`));
  const tally = `${approved} of ${count(photos.length, "photo")} approved.${failed ? ` ${failed} failed.` : ""}`;
  setText(byId("status"), activity || working || (photos.length ? tally : ""));
  byId("status").classList.toggle("working", Boolean(activity || working));
  byId("stop").hidden = !waiting;
  byId("downloads").disabled = !approved || Boolean(activity);
  byId("downloads").classList.toggle("unneeded", !approved);
}

/** In one column, the form folds away once there is a caption to see. */
function foldForm() {
  const hasCaption = (photo) => photo.wanted || choiceOf(photo).text;
  byId("panel").open = !oneColumn.matches || !day.story || !day.photosOf(day.story).some(hasCaption);
}

function openStory(id) {
  day.update(day.settings, { story: id });
  fields.article.scrollTop = 0;
  foldForm();
}

function complain(error, photo) {
  if (error instanceof TokenNeeded) {
    notify(error.message);
    byId("token-form").hidden = false;
    byId("token").focus();
  } else if (error instanceof Unavailable) {
    notify(error.message, { action: jobs.isPaused ? { label: "Try again", run: start } : null });
  } else {
    const message = photo && !error.message.includes(photo.name) ? `${photo.name}: ${error.message}` : error.message;
    notify(message, { action: photo && { label: "Show", run: () => reveal(photo) } });
  }
}

function reveal(photo) {
  openStory(photo.story);
  setTimeout(() => cards.get(photo)?.node.scrollIntoView({ block: "center" }));
}

async function whileDoing(text, work) {
  notify("");
  activity = text;
  refreshSoon();
  await work().catch(complain);
  activity = "";
  refreshSoon();
}

// What the editor does

const paragraphsOf = (text) => text.split("\n").map((line) => line.trim()).filter((line) => line && line !== "[photo]");

/** The example's invented names must never reach the editor's own photos, so all of it goes at once. */
function leaveExample(text = "") {
  const example = day.story;
  if (!example.isExample) return example;
  if (!example.isEdited && !day.photosOf(example).some(isSettled)) day.erase(example);
  return day.addStory({ text, title: example.isRetitled ? example.title : "" });
}

function editArticle({ target: { value: text }, inputType }) {
  const { story } = day;
  const sharesParagraph = (earlier) => paragraphsOf(earlier).some((paragraph) => text.includes(paragraph));
  const isAnother = !sharesParagraph(story.text);
  const isReplaced = isAnother && inputType === "insertFromPaste";
  if (story.isExample && isAnother) return void leaveExample(text);
  day.update(story, { text, isEdited: true, ...(isReplaced && { url: null, date: null }) });
  const written = day.photosOf(story).find((photo) => photo.request?.article)?.request.article;
  if (!isReplaced || !written || sharesParagraph(written)) return;
  const run = () => {
    day.addStory({ text: story.text });
    day.update(story, { text: written });
  };
  notify("These photos were captioned for another story.", { isError: false, action: { label: "Make this a new story", run } });
}

const storyFields = ({ title, text, url, published }) => ({ title: title ?? "", text, url, date: published });

/** A folder's story.txt fills in a story that has no text yet, as it would for `tell caption`. */
function takeFiles(files) {
  const story = leaveExample();
  const texts = files.filter(({ name }) => IS_STORY_FILE.test(name));
  const article = texts.length === 1 && !story.text.trim() ? texts[0] : null;
  addFiles(story, files.filter((file) => file !== article), jobs.rawSuffixes);
  const read = async () => {
    const fields = storyFields(await ask("story", { article, title: story.title }));
    if (!story.text.trim()) day.update(story, fields);
  };
  if (article) whileDoing("Reading the story…", read);
}

/** Reads a page, given by its address or pasted whole, into the form. Its photos come too, if there are no others. */
async function readPage(story) {
  const url = story.byUrl ? story.address.trim().replace(/^(?![a-z]+:\/\/)/i, "https://") : null;
  const page = await ask("story", url ? { url } : { article: story.text, title: story.title });
  if (!url && !page.photos.length) throw new Error("Add the photos to caption.");
  day.update(story, { byUrl: false });
  const target = url && story.text ? day.addStory() : story;
  day.update(target, storyFields(page));
  if (!day.photosOf(target).length) {
    for (const { url, caption } of page.photos) day.addPhoto(target, null, { url, name: url, published: caption });
  }
  if (!day.photosOf(target).length) throw new Error("No photo was found in that article. Add the ones to caption.");
  jobs.want(day.photosOf(target).filter(needsWriting));
  foldForm();
}

function writeCaptions() {
  const { story } = day;
  const photos = day.photosOf(story);
  if (story.byUrl && !story.address?.trim()) return notify("Give the address of an article.");
  if (!story.byUrl && !story.text.trim() && !photos.length) return notify("Add the photos to caption.");
  if (story.byUrl || !photos.length) return activity || whileDoing("Reading the page…", () => readPage(story));
  const due = photos.filter(needsWriting);
  notify(due.length ? "" : "Nothing has changed since these were written.", { isError: false });
  jobs.want(due);
  foldForm();
}

function clear(stories) {
  const used = stories.filter((story) => !day.isBlank(story));
  for (const story of stories.filter((each) => !used.includes(each))) day.erase(story);
  day.remove(used);
  if (used.length || !day.story) day.addStory();
  if (used.length) notify("Cleared.", { isError: false, action: { label: "Undo", run: undo } });
}

function undo() {
  notify("");
  if (day.isBlank(day.story)) day.erase(day.story);
  day.undoRemoval();
}

function listen() {
  const on = (target, type, listener) => (typeof target === "string" ? byId(target) : target).addEventListener(type, listener);
  on(fields.headline, "input", ({ target }) => day.update(day.story, { title: target.value, isRetitled: true }));
  on(fields.article, "input", editArticle);
  on(fields.url, "input", ({ target }) => day.update(day.story, { address: target.value }));
  for (const radio of fields.source) on(radio, "change", () => day.update(leaveExample(), { byUrl: radio.value === "url" }));
  for (const name of ["style", "ownStyle"]) {
    on(fields[name], "input", ({ target }) => day.update(day.settings, { [name]: target.value }));
  }
  on(fields.altText, "change", ({ target }) => day.update(day.settings, { altText: target.checked }));
  listenForFiles(fields.photos, (files) => files.length && takeFiles(files));
  on("story", "keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    writeCaptions();
  });
  on("story", "submit", (event) => {
    event.preventDefault();
    writeCaptions();
  });

  on("new-story", "click", () => {
    const open = leaveExample();
    openStory((day.isBlank(open) ? open : day.addStory()).id);
    fields.headline.focus();
  });
  on("clear", "click", () => clear([day.story]));
  on("clear-day", "click", () => clear(day.stories));
  on("undo", "click", undo);
  on("stop", "click", () => jobs.stop());
  on("dismiss", "click", () => notify(""));
  for (const button of byId("downloads").elements) {
    const save = async () => {
      const { message, isError } = await download(button.value, jobs.limits);
      notify(message, { isError });
    };
    on(button, "click", () => whileDoing("Making the download…", save));
  }
  on("token-form", "submit", (event) => {
    event.preventDefault();
    keepToken(byId("token").value);
    notify("");
    jobs.resume();
  });

  on(oneColumn, "change", foldForm);
  on(window, "hashchange", takeTokenFromLink);
  on(day, "change", refreshSoon);
  // Only one tab may write, or the older would undo the newer's edits.
  on(day, "outdated", () => {
    byId("desk").inert = byId("downloads").inert = true;
    notify("Your work has gone on in another tab.", { action: { label: "Go on here", run: () => location.reload() } });
    byId("dismiss").hidden = true;
  });
}

async function start() {
  try {
    const { model, limits, styles, writes_alt_text, raw_suffixes } = await health();
    byId("model").hidden = false;
    byId("model").querySelector("b").textContent = model;
    const [first, own] = [fields.style.firstElementChild, fields.style.lastElementChild];
    fields.style.replaceChildren(first, ...styles.map((name) => new Option(STYLE_NAMES[name] ?? name, name)), own);
    byId("styling").hidden = !styles.length;
    byId("alt-option").hidden = !writes_alt_text;
    // The settings may be from a day with another model.
    Object.assign(day.settings, !styles.length && { style: "" }, !writes_alt_text && { altText: false });
    Object.assign(jobs, { limits, rawSuffixes: raw_suffixes });
    jobs.resume();
  } catch (error) {
    complain(error);
  }
}

takeTokenFromLink();
jobs.onFailure = complain;
await day.open();
if (!day.settings.story) await addExample();
listen();
foldForm();
refresh();
await start();
byId("desk").inert = day.isOutdated;
