// The editor's work: stories, photos and settings. Every change is written to the browser's IndexedDB at once,
// since the server keeps nothing.
//
// A story is {id, order, title, text, url, date, isExample}.
// A photo is {id, order, story, name, names, place, date, choices, chosen, alt, approved, ...}.
// A choice is one of a photo's captions: {text, written, result}, where `written` is the model's text
// before any edit (null for a person's caption), and `result` is what the server said of it.
// A photo's files are stored apart, under "ID/file", "ID/preview" and "ID/companions" (its sidecars and raw
// twin), so that a keystroke does not write them again.
// What is cleared only gets a `removed` time, so that it can be brought back.

import { notify } from "./dom.js";

const STORE = "day";
const UNDO_FOR_MS = 24 * 60 * 60 * 1000;
const FILES = ["file", "preview", "companions"];

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

/** Sends a "change" event after each change, and "outdated" once another tab has changed the same work. */
class Day extends EventTarget {
  settings = { id: "settings", story: null, style: "", ownStyle: "", altText: false };
  isOutdated = false;
  #records = new Map();
  #files = new Map();
  #revisions = new WeakMap();
  #database = null;
  #otherTabs = new BroadcastChannel("tell");
  #lastOrder = 0;

  async open() {
    this.#otherTabs.onmessage = () => {
      this.isOutdated = true;
      this.dispatchEvent(new Event("outdated"));
    };
    try {
      const opening = indexedDB.open("tell", 1);
      opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
      this.#database = await settled(opening);
      const store = this.#database.transaction(STORE).objectStore(STORE);
      const [keys, values] = await Promise.all([settled(store.getAllKeys()), settled(store.getAll())]);
      keys.forEach((key, index) => (key.includes("/") ? this.#files : this.#records).set(key, values[index]));
    } catch (error) {
      cannotSave(error);
    }
    Object.assign(this.settings, this.#records.get("settings"));
    for (const record of this.#records.values()) {
      if (record.removed < Date.now() - UNDO_FOR_MS) this.erase(record);
    }
  }

  get stories() {
    return this.#listed("story");
  }

  /** The one that is open. */
  get story() {
    return this.stories.find((story) => story.id === this.settings.story) ?? this.stories.at(-1);
  }

  /** Of every story, in order. */
  get photos() {
    return this.stories.flatMap((story) => this.photosOf(story));
  }

  photosOf(story) {
    return this.#listed("photo").filter((photo) => photo.story === story.id);
  }

  storyOf(photo) {
    return this.#records.get(photo.story);
  }

  /** The photos of its story, itself among them. */
  siblingsOf(photo) {
    return this.photosOf(this.storyOf(photo));
  }

  /** Its place in its story, from 1. */
  numberOf(photo) {
    return this.siblingsOf(photo).indexOf(photo) + 1;
  }

  /** The time of the last clearing that can be undone, or 0. */
  get lastRemoval() {
    return Math.max(0, ...[...this.#records.values()].map((record) => record.removed ?? 0));
  }

  addStory(fields = {}) {
    const story = this.#add({ kind: "story", title: "", text: "", ...fields });
    this.update(this.settings, { story: story.id });
    return story;
  }

  /** A photo without a `file` is fetched from its `url`. */
  addPhoto(story, file, fields = {}) {
    const blank = { kind: "photo", story: story.id, name: file?.name, names: "", place: "", date: "", alt: "" };
    const photo = this.#add({ ...blank, choices: [{ text: "", written: "" }], chosen: 0, ...fields });
    if (file) this.keepFile(photo, "file", file);
    return photo;
  }

  update(record, changes = {}) {
    Object.assign(record, changes);
    this.#revisions.set(record, this.revision(record) + 1);
    if (record === this.settings || this.#records.has(record.id)) this.#write((store) => store.put(record, record.id));
    this.dispatchEvent(new Event("change"));
  }

  /** Grows with each change of the record. */
  revision(record) {
    return this.#revisions.get(record) ?? 0;
  }

  /** Later than every `order` so far. */
  nextOrder() {
    return (this.#lastOrder = Math.max(Date.now(), this.#lastOrder + 1));
  }

  file(photo, kind) {
    return this.#files.get(`${photo.id}/${kind}`);
  }

  /** The photo's own file, and then its companions. */
  filesOf(photo) {
    return [this.file(photo, "file") ?? [], this.file(photo, "companions") ?? []].flat();
  }

  bytesOf(photo) {
    return this.filesOf(photo).reduce((sum, file) => sum + file.size, 0);
  }

  async keepFile(photo, kind, file) {
    if (!this.#records.has(photo.id)) return;
    const key = `${photo.id}/${kind}`;
    this.#files.set(key, file);
    if (!(await this.#write((store) => store.put(file, key))) || kind === "preview") return;
    // The stored copy can still be read after the memory card is taken out.
    const stored = await settled(this.#database.transaction(STORE).objectStore(STORE).get(key));
    if (stored && this.#files.get(key) === file) this.#files.set(key, stored);
  }

  remove(records) {
    const removed = this.nextOrder();
    const photos = records.flatMap((record) => this.photosOf(record));
    for (const record of [...photos, ...records]) this.update(record, { removed, wanted: null });
  }

  undoRemoval() {
    const last = this.lastRemoval;
    for (const record of this.#records.values()) {
      if (record.removed !== last) continue;
      this.update(record, { removed: undefined });
      this.update(this.settings, { story: record.story ?? record.id });
    }
  }

  /** For good, unlike `remove`. A story takes its photos with it. */
  erase(record) {
    record.removed ??= Date.now(); // so that any request for it is given up
    for (const photo of this.#everyPhotoOf(record)) this.erase(photo);
    for (const key of [record.id, ...FILES.map((kind) => `${record.id}/${kind}`)]) {
      this.#records.delete(key);
      this.#files.delete(key);
      this.#write((store) => store.delete(key));
    }
    this.dispatchEvent(new Event("change"));
  }

  /** Whether a story has nothing in it, not even a photo that could be brought back. */
  isBlank(story) {
    return !story.text && !story.title && !this.#everyPhotoOf(story).length;
  }

  /** With those that were removed. */
  #everyPhotoOf(story) {
    return [...this.#records.values()].filter((record) => record.kind === "photo" && record.story === story.id);
  }

  #listed(kind) {
    const kept = [...this.#records.values()].filter((record) => record.kind === kind && !record.removed);
    return kept.sort((a, b) => a.order - b.order);
  }

  #add(fields) {
    // crypto.randomUUID is missing on a page that came over plain HTTP from another machine.
    const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
    const record = { id, order: this.nextOrder(), ...fields };
    this.#records.set(id, record);
    this.update(record);
    return record;
  }

  /** Resolves to whether it was stored. */
  async #write(change) {
    if (!this.#database || this.isOutdated) return false;
    try {
      const transaction = this.#database.transaction(STORE, "readwrite");
      change(transaction.objectStore(STORE));
      transaction.commit(); // now, in case the page is reloaded before the next turn of the event loop
      this.#otherTabs.postMessage("changed");
      await settled(transaction);
      return true;
    } catch (error) {
      cannotSave(error);
      return false;
    }
  }
}

function cannotSave(error) {
  notify(`This browser cannot store your work (${error?.name ?? "no room"}), so download it before you close or reload the page.`);
}

export const day = new Day();

export const choiceOf = (photo) => photo.choices[photo.chosen];

/** Whether a person has written or approved the caption, so that the model may not take its place. */
export const isSettled = (photo) => Boolean(photo.approved) || choiceOf(photo).text !== choiceOf(photo).written;

export const titleOf = (story) => story.title || story.text.replace(/\[photo\]/gi, "").trim().split("\n")[0] || "No story";
