// How photos get onto the page: chosen, dropped (folders too) or pasted, with their sidecars, or as the example.

import { day } from "./day.js";
import { element, notify } from "./dom.js";

const IS_SIDECAR = /\.xmp$/i;
const IS_JPEG = /\.jpe?g$/i;
const IS_SYSTEM_FILE = /^\.|^(thumbs\.db|desktop\.ini)$/i;

/** Calls `take` with each lot of files that the editor brings. */
export function listenForFiles(input, take) {
  input.addEventListener("change", () => {
    take([...input.files]);
    input.value = "";
  });
  document.addEventListener("paste", ({ clipboardData }) => {
    // Word processors put a picture of the copied text beside the text itself.
    if (clipboardData.files.length && !clipboardData.types.includes("text/plain")) take([...clipboardData.files]);
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, async (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type !== "drop") return;
      const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
      const lots = items.map((item) => (item.webkitGetAsEntry()?.isDirectory ? filesIn(item.webkitGetAsEntry()) : item.getAsFile()));
      take((await Promise.all(lots)).flat());
    });
  }
}

async function filesIn(entry) {
  if (IS_SYSTEM_FILE.test(entry.name)) return [];
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, entries] = [entry.createReader(), []];
  // A reader gives a large folder in parts, and then an empty list.
  for (let part; (part = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    entries.push(...part);
  }
  entries.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  return (await Promise.all(entries.map(filesIn))).flat();
}

/**
 * A companion joins the story's photos of its name, which are then read again. It is a sidecar (a.xmp or a.jpg.xmp),
 * or a raw file that comes with its JPEG.
 */
export function addFiles(story, files, rawSuffixes) {
  const jpegs = new Set(files.filter(({ name }) => IS_JPEG.test(name)).map(({ name }) => stemOf(name)));
  const isTwin = (name) => jpegs.has(stemOf(name)) && rawSuffixes.some((suffix) => name.toLowerCase().endsWith(suffix));
  const companions = files.filter(({ name }) => IS_SIDECAR.test(name) || isTwin(name));
  const added = files.filter((file) => !companions.includes(file)).map((file) => day.addPhoto(story, file));
  for (const file of companions) {
    const stems = [stemOf(file.name), stemOf(stemOf(file.name))];
    const isOwner = ({ name }) => stems.includes(stemOf(name)) && (IS_SIDECAR.test(file.name) || IS_JPEG.test(name));
    // Cameras reuse names, so a photo that came with it goes before an earlier one.
    const owners = added.some(isOwner) ? added.filter(isOwner) : day.photosOf(story).filter(isOwner);
    if (!owners.length) notify(`${file.name} is the sidecar of no photo in this story. Add its photo first.`);
    for (const photo of owners) {
      const others = (day.file(photo, "companions") ?? []).filter((each) => each.name !== file.name);
      day.keepFile(photo, "companions", [...others, file]);
      day.update(photo, { isRead: false, error: null });
    }
  }
}

const stemOf = (name) => name.replace(/\.[^.]*$/, "").toLowerCase();

/** A synthetic story with a drawing, for a browser that has no work stored. */
export async function addExample() {
  const { headline, paragraphs } = await (await fetch("static/example.json")).json();
  const drawing = element("img", { src: "static/example.svg" });
  await drawing.decode();
  const canvas = element("canvas", { width: drawing.naturalWidth, height: drawing.naturalHeight });
  canvas.getContext("2d").drawImage(drawing, 0, 0);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  const story = day.addStory({ title: headline, text: paragraphs.join("\n\n"), isExample: true });
  day.addPhoto(story, new File([blob], "example.jpg", { type: blob.type }), { wanted: "yes" });
}
