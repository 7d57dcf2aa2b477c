// The photos that the editor has chosen, dropped or pasted.

import { element } from "./dom.js";

export class ChosenPhotos {
  files = [];
  /** A file that gives way to the first of the editor's own. */
  example = null;
  #list;
  #input;

  constructor(list, input) {
    this.#list = list;
    this.#input = input;
    input.addEventListener("change", () => {
      this.add(input.files);
      input.value = "";
    });
    document.addEventListener("paste", ({ clipboardData }) => {
      // Word processors put a picture of the copied text beside the text itself.
      if (!clipboardData.types.includes("text/plain")) this.add(clipboardData.files);
    });
    for (const type of ["dragover", "dragleave", "drop"]) {
      document.addEventListener(type, (event) => this.#drag(event));
    }
  }

  add(files) {
    if (files.length) this.set([...this.own, ...files]);
  }

  get own() {
    return this.files.filter((file) => file !== this.example);
  }

  set(files) {
    this.files = files;
    this.#list.replaceChildren(...files.map((file) => this.#row(file)));
  }

  #drag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") this.add(event.dataTransfer.files);
  }

  #row(file) {
    const remove = element("button", { type: "button", ariaLabel: `Remove ${file.name}` }, "Remove");
    remove.addEventListener("click", () => {
      this.set(this.files.filter((each) => each !== file));
      this.#input.focus();
    });
    return element("li", {}, thumbnail(file), element("span", {}, file.name), remove);
  }
}

/** A format that the browser cannot show, such as TIFF, gets its name in place of a picture. */
function thumbnail(file) {
  const image = element("img", { className: "thumbnail", alt: "", src: URL.createObjectURL(file) });
  const format = file.name.split(".").pop().slice(0, 4);
  image
    .decode()
    .catch(() => image.replaceWith(element("span", { className: "thumbnail label", ariaHidden: true }, format)))
    .finally(() => URL.revokeObjectURL(image.src));
  return image;
}
