// Sends the approved captions to the server, and saves the file that it makes of them.

import { post } from "./client.js";
import { day, choiceOf } from "./day.js";
import { count, element } from "./dom.js";

const SAVED_WITHIN_MS = 60_000;

/** `format` is photos, sheet or corpus. Resolves to {message, isError}, for the editor. */
export async function download(format, limits) {
  const approved = day.photos.filter((photo) => photo.approved);
  const parts = format === "sheet" ? [approved] : withinLimits(approved, limits);
  const [names, today] = [[], new Date().toLocaleDateString("sv")]; // Swedish dates are ISO 8601
  let leftOut = 0;
  for (const photos of parts) {
    const response = await post("download", requestFor(format, photos));
    leftOut += Number(response.headers.get("Photos-Left-Out"));
    const number = parts.length > 1 ? `-${names.length + 1}` : "";
    names.push(`${format}-${today}${number}.${format === "sheet" ? "csv" : "zip"}`);
    const link = element("a", { href: URL.createObjectURL(await response.blob()), download: names.at(-1) });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), SAVED_WITHIN_MS);
  }
  const saved = `Saved ${count(approved.length - leftOut, "caption")} in ${names.join(" and ")}.`;
  const missing = leftOut ? ` ${count(leftOut, "photo")} could not be written: left-out.txt in the zip file says why.` : "";
  return { message: saved + missing, isError: leftOut > 0 };
}

/** A day that is too large for one download comes in several. */
function withinLimits(photos, limits) {
  const parts = [];
  let [bytes, files] = [Infinity, 0];
  for (const photo of photos) {
    const [size, own] = [day.bytesOf(photo), day.filesOf(photo)];
    // The rest of the limit is for the stories' text and the form's own headers.
    if (bytes + size > 0.9 * limits.download_bytes || files + own.length > limits.download_files) {
      parts.push([]);
      [bytes, files] = [0, 0];
    }
    parts.at(-1).push(photo);
    [bytes, files] = [bytes + size, files + own.length];
  }
  return parts;
}

function requestFor(format, photos) {
  const file = [];
  const describe = (photo) => {
    const { text, written } = choiceOf(photo);
    const { id, name, names, place, date, alt, existing, existingAlt } = photo;
    const number = day.numberOf(photo);
    const files = format === "sheet" ? [] : day.filesOf(photo).map((each) => file.push(each) - 1);
    const seen = { replaces: existing, replaces_alt_text: existingAlt };
    return { id, name, files, number, caption: text, edited: text !== written, alt_text: alt, names, place, date, ...seen };
  };
  const stories = day.stories.flatMap((story) => {
    const own = photos.filter((photo) => photo.story === story.id);
    const { id, title, text, url, date } = story;
    return own.length ? [{ id, title, article: text, url, published: date, photos: own.map(describe) }] : [];
  });
  return { format, stories: JSON.stringify(stories), file };
}
