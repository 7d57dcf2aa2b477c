// Takes photos to the server, one to a request, so that a day of any size stays within its limits.
// What is left to do is kept on the photos (`isRead`, `wanted`), so a reload goes on where it stopped.

import { Unavailable, ask, decoded, megabytes } from "./client.js";
import { day, choiceOf, isSettled } from "./day.js";

const MOST_AVOIDED = 200; // a form may have only so many fields

/** Runs `work` on each photo that `isDue`, until none is or the server is unavailable. */
class Queue {
  current = null;
  #aborter = null;

  constructor(isDue, work) {
    Object.assign(this, { isDue, work });
  }

  async run() {
    if (this.current) return;
    try {
      while ((this.current = this.#next())) await this.#take(this.current);
    } finally {
      this.current = null;
    }
  }

  /** Hangs up, which also takes the photo out of the server's queue. */
  abortIfUnwanted() {
    if (this.current && (day.isOutdated || this.current.removed || !this.isDue(this.current))) this.#aborter.abort();
  }

  #next() {
    if (day.isOutdated || jobs.isPaused || !jobs.limits) return null;
    const due = day.photos.filter(this.isDue);
    return due.find((photo) => photo.wanted === "again") ?? due[0];
  }

  async #take(photo) {
    const { signal } = (this.#aborter = new AbortController());
    try {
      await this.work(photo, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Unavailable) jobs.isPaused = true;
      else day.update(photo, { error: error.message, wanted: null });
      jobs.onFailure(error, photo);
    }
  }
}

const reading = new Queue((photo) => !photo.isRead && !photo.error, read);
const writing = new Queue((photo) => photo.isRead && photo.wanted, write);

export const jobs = {
  limits: null,
  rawSuffixes: [],
  isPaused: true,
  onFailure: () => {},

  resume() {
    this.isPaused = false;
    day.dispatchEvent(new Event("change"));
  },

  /** `wanted` is "again" for the card's own button, whose caption is shown even over an edited one. */
  want(photos, wanted = "yes") {
    for (const photo of photos) day.update(photo, { wanted, error: null });
    this.resume();
  },

  stop() {
    for (const photo of day.photos.filter((each) => each.wanted)) day.update(photo, { wanted: null });
  },

  isWriting: (photo) => writing.current === photo && photo.wanted,
};

for (const type of ["change", "outdated"]) {
  day.addEventListener(type, () => {
    for (const queue of [reading, writing]) {
      queue.abortIfUnwanted();
      queueMicrotask(() => queue.run()); // once the caller has made all of its changes
    }
  });
}

/** What a caption of the photo is checked against. */
export function factsOf(photo, number = day.numberOf(photo)) {
  const story = day.storyOf(photo);
  const { names, place, date } = photo;
  return { article: story.text, title: story.title, published: story.date, number, names, place, date };
}

/** All that the editor can change about a caption's request. */
function requestOf(photo) {
  const { style, ownStyle, altText } = day.settings;
  return { ...factsOf(photo), style: (style === "own" ? ownStyle : style) || null, alt_text: altText };
}

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Whether "Write captions" has anything to add to a photo. */
export const needsWriting = (photo) => !photo.approved && !isSame(photo.request, requestOf(photo));

async function read(photo, signal) {
  const image = day.file(photo, "file");
  if (!image && !photo.url) throw new Error(`${photo.name} was not stored before the page closed. Add it again.`);
  const companion = day.file(photo, "companions");
  // The server refuses a long request unread, which a browser may report as a lost connection.
  const size = day.bytesOf(photo);
  if (size > jobs.limits.bytes) {
    throw new Error(`${photo.name} has ${megabytes(size)}, and the limit is ${megabytes(jobs.limits.bytes)}.`);
  }
  const found = await ask("photo", image ? { image, companion } : { url: photo.url }, signal);
  await Promise.all([
    found.content && day.keepFile(photo, "file", decoded(found.content, found.name)),
    day.keepFile(photo, "preview", decoded(found.preview.url, "preview.jpg")),
  ]);
  if (companion?.length !== day.file(photo, "companions")?.length) return; // one came meanwhile, so the photo is read again

  const isNew = Boolean(found.caption) && found.caption !== photo.existing;
  if (isNew) addChoices(photo, [{ text: found.caption, written: null }], !isSettled(photo));
  day.update(photo, {
    isRead: true,
    name: found.name,
    aspect: found.preview.width / found.preview.height,
    existing: found.caption,
    ownPlace: found.hints.place,
    existingAlt: found.alt_text,
    approved: photo.approved && !isNew,
    names: photo.names || listOf(found.hints.names),
    place: photo.place || (found.hints.place ?? ""),
    date: photo.date || (found.hints.date ?? ""),
    alt: photo.alt || (found.alt_text ?? ""),
  });
}

/** Semicolons keep a name such as "Lee, Ann" whole. */
const listOf = (names) => (names.some((name) => /,| and /.test(name)) ? `${names.join("; ")};` : names.join(", "));

async function write(photo, signal) {
  const [facts, request, before] = [factsOf(photo), requestOf(photo), choiceOf(photo).text];
  // If nothing has changed, writing again means writing something else.
  const isRepeat = isSame(photo.request, request);
  const others = day.siblingsOf(photo).filter((each) => each !== photo || isRepeat);
  const avoid = others.map((each) => choiceOf(each).text).filter(Boolean).slice(-MOST_AVOIDED);
  // The card's fields began as the metadata. What the editor has deleted from them must not come back.
  const metadata = photo.place === photo.ownPlace && "given";
  const fields = { ...request, avoid, image: day.file(photo, "file"), metadata, attention: true };
  const { article, photos } = await ask("caption", fields, signal);
  const [{ alternatives, alternative_names, alt_text, ...result }] = photos;

  const other = (caption, index) => ({ ...result, caption, names: alternative_names[index], attention: null, quote: null });
  const choices = [result, ...alternatives.map(other)].map((each, index) => ({
    text: each.caption,
    written: each.caption,
    result: { ...each, article, facts, isWhole: index === 0 },
  }));
  const isAsked = photo.wanted === "again" && choiceOf(photo).text === before && !photo.approved;
  addChoices(photo, choices, isAsked || !isSettled(photo));
  const takesAlt = alt_text && !photo.approved && (!photo.alt || photo.alt === photo.writtenAlt);
  // If a name was corrected while the model wrote, and the button pressed again, there is one more to write.
  const wanted = photo.wanted === "again" && !isSame(request, requestOf(photo)) ? "again" : null;
  day.update(photo, { request, wanted, ...(takesAlt && { alt: alt_text, writtenAlt: alt_text }) });
}

/** Keeps the chosen choice and every one that a person wrote or edited. The model's other old ones go. */
function addChoices(photo, added, chooseFirst) {
  const chosen = choiceOf(photo);
  const isKept = (choice) =>
    (choice === chosen && !chooseFirst) ||
    (choice.text && (choice.text !== choice.written || (choice === chosen && !added.some((each) => each.text === choice.text))));
  const kept = photo.choices.filter(isKept).map((choice) => Object.assign(choice, { isEarlier: true }));
  const isFromFile = (choice) => choice.written === null;
  photo.choices = [...kept.filter(isFromFile), ...added, ...kept.filter((choice) => !isFromFile(choice))];
  photo.chosen = photo.choices.indexOf(chooseFirst ? added[0] : chosen);
}
