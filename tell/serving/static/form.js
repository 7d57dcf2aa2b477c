// The form: its two sources of an article, the opening example, and the request that it makes.

import { element } from "./dom.js";
import { ChosenPhotos } from "./photos.js";

const BETWEEN_NAMES = /;|,(?!\s*(?:Jr|Sr|II|III|IV|Inc|Ltd)\b)/;

export class StoryForm {
  #fields;
  #photos;
  #example = null;

  constructor(form) {
    this.#fields = form.elements;
    this.#photos = new ChosenPhotos(form.querySelector("#chosen"), this.#fields.photos);
    const showSource = (source) => {
      for (const part of form.querySelectorAll("[data-source]")) part.hidden = part.dataset.source !== source;
      if (source === "url") this.#photos.set(this.#photos.own);
    };
    showSource(this.#fields.source.value);
    form.addEventListener("change", () => showSource(this.#fields.source.value));
    form.addEventListener("reset", () => {
      this.#photos.set([]);
      showSource("text");
    });
    form.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
    });
    this.#fields.article.addEventListener("input", () => this.#dropExampleHeadline());
  }

  get byUrl() {
    return this.#fields.source.value === "url";
  }

  get showsExample() {
    return !this.byUrl && this.#fields.article.value === this.#example?.paragraphs.join("\n\n");
  }

  /** False if the editor got there first, or the browser has restored what they had typed. */
  async fillWithExample() {
    const [example, photo] = await Promise.all([
      fetch("static/example.json").then((response) => response.json()),
      drawExample(),
    ]);
    this.#example = example;
    const isTouched = this.byUrl || this.#photos.files.length || this.#fields.article.value;
    if (isTouched && !this.showsExample) return false;
    this.#fields.headline.value = example.headline;
    this.#fields.article.value = example.paragraphs.join("\n\n");
    this.#photos.example = photo;
    this.#photos.add([photo]);
    return true;
  }

  /** Throws, and moves to the field, if the article is missing. */
  request(limits) {
    const { url, article, headline, names, place, date } = this.#fields;
    const needed = this.byUrl ? url : article;
    if (!needed.value.trim()) {
      needed.focus();
      throw new Error(this.byUrl ? "Give the address of an article." : "Paste the article's text.");
    }
    const size = this.#photos.files.reduce((sum, file) => sum + file.size, 0);
    if (size > limits?.bytes) {
      const sizes = `${megabytes(size)}, and the limit is ${megabytes(limits.bytes)}`;
      throw new Error(`The photos come to ${sizes}. Choose fewer or smaller ones.`);
    }

    const story = this.byUrl
      ? { url: url.value.trim().replace(/^(?![a-z]+:\/\/)/i, "https://") }
      : { article: article.value, title: headline.value };
    const body = new FormData();
    const fields = { ...story, place: place.value, date: date.value, attention: true, preview: true };
    for (const [key, value] of Object.entries(fields)) body.append(key, value);
    for (const name of names.value.split(BETWEEN_NAMES)) body.append("names", name);
    for (const file of this.#photos.files) body.append("image", file);
    return body;
  }

  /** Left above another article, the example's headline would put its names into the caption. */
  #dropExampleHeadline() {
    const { headline, article } = this.#fields;
    const isKept = this.#example?.paragraphs.some((text) => text !== "[photo]" && article.value.includes(text));
    if (!isKept && headline.value === this.#example?.headline) headline.value = "";
  }
}

export const megabytes = (bytes) => `${Number((bytes / 1e6).toFixed(1))} MB`;

async function drawExample() {
  const drawing = element("img", { src: "static/example.svg" });
  await drawing.decode();
  const canvas = element("canvas", { width: drawing.naturalWidth, height: drawing.naturalHeight });
  canvas.getContext("2d").drawImage(drawing, 0, 0);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  return new File([blob], "example.jpg", { type: blob.type });
}
