// A slot is a place for a file: a picker, a drop target and the name of what it holds.

import { element } from "./dom.js";

const LARGEST_PHOTO = 2 ** 27;
const LARGEST_FILE = 2 ** 30;

export class Slot {
  /** The files held, each { name, blob } or, for a decoded image, { name, bitmap }. */
  files = [];
  #accepted = [];
  #latest = null;

  /** `read` turns a picked File into an entry of `files`; `onChange` runs after any change. */
  constructor(view, name, read, onChange) {
    Object.assign(this, { view, name, read, onChange });
    this.root = view.root.querySelector(`[data-slot="${name}"]`);
    const { label, hint, accept = "", multiple } = this.root.dataset;
    const picker = element("input", { type: "file", accept, multiple: multiple !== undefined });
    picker.ariaLabel = label;
    picker.onchange = (event) => {
      event.stopPropagation();
      this.take([...picker.files]);
      picker.value = "";
    };
    this.caption = element("small", {}, hint);
    this.remover = element("button", { type: "button", hidden: true }, "×");
    this.remover.ariaLabel = `Remove the file from “${label}”`;
    this.remover.onclick = () => {
      this.hold([]);
      this.accept();
      picker.focus();
      view.attempt(onChange);
    };
    const face = element("label", {}, picker, element("strong", {}, label), this.caption);
    this.root.append(face, this.remover);
    view.slots.push(this);
  }

  /** Reads Files that were picked, dropped or pasted. One that cannot be read changes nothing. */
  async take(picked) {
    if (!picked.length) return;
    this.#latest = picked;
    await this.view.attempt(async () => {
      const chosen = "multiple" in this.root.dataset ? picked : picked.slice(0, 1);
      const files = await Promise.all(chosen.map(this.read));
      if (this.#latest !== picked) return;
      this.hold(files);
      await this.onChange();
    });
  }

  hold(files) {
    this.files = files;
    this.caption.textContent = files.map((file) => file.name).join(", ") || this.root.dataset.hint;
    this.remover.hidden = !files.length;
    this.root.classList.toggle("holding", files.length > 0);
    if (files.length) this.root.closest("details")?.setAttribute("open", "");
  }

  /** Returns the slot's name and files, with stand-ins if it is empty. */
  async orElse(standIns) {
    const fallback = await standIns;
    return { name: this.name, files: this.files.length ? this.files : fallback };
  }

  /** Marks the files as good, so that `refuse` comes back to them. */
  accept() {
    this.#accepted = this.files;
  }

  refuse() {
    this.hold(this.files === this.#accepted ? [] : this.#accepted);
    this.accept();
  }
}

/** Copies a file's bytes, so that it may change on disk afterwards. */
export async function readBytes(file) {
  if (file.size > LARGEST_FILE) throw new Error(`“${file.name}” is larger than the limit of 1 GiB`);
  try {
    return { name: file.name, blob: new Blob([await file.arrayBuffer()]) };
  } catch {
    throw new Error(`“${file.name}” cannot be read; is it a folder?`);
  }
}

/** Decodes an image, upright by its EXIF orientation. */
export async function readImage(file) {
  if (!file.size) throw new Error(`“${file.name}” is empty`);
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(
      `“${file.name}” is damaged, or not an image that this browser reads; use PNG, JPEG or WebP`,
    );
  });
  if (bitmap.width * bitmap.height > LARGEST_PHOTO) {
    const size = `${bitmap.width} × ${bitmap.height}`;
    bitmap.close();
    throw new Error(`“${file.name}” is ${size} pixels; the page takes up to 134 megapixels`);
  }
  return { name: file.name, bitmap };
}

async function drawSample() {
  const image = element("img", { src: new URL("../sample.svg", import.meta.url) });
  await new Promise((resolve, reject) => {
    image.onload = resolve;
    image.onerror = () => reject(new Error("the sample picture could not be loaded"));
  });
  return [{ name: "sample", bitmap: await createImageBitmap(image) }];
}

/** The project's own picture, as the files of a slot. */
export const sample = drawSample();
