// The Filter view: a photo, a kernel, and the two pictures to compare.

import { takePhoto } from "../camera.js";
import { byId, fillOptions, readForm, toImageData } from "../dom.js";
import { savePicture } from "../exports.js";
import { formatError, formatTime } from "../format.js";
import { engine } from "../engine.js";
import { KernelGrid, PRESETS } from "../kernel.js";
import { readImage, sample, Slot } from "../slots.js";
import { View } from "../view.js";

const LARGEST_PREVIEW = 2400;

function paint(canvas, bitmap) {
  const scale = Math.min(1, LARGEST_PREVIEW / Math.max(bitmap.width, bitmap.height));
  canvas.width = Math.max(1, Math.round(bitmap.width * scale));
  canvas.height = Math.max(1, Math.round(bitmap.height * scale));
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
}

export class FilterView extends View {
  #opened = false;
  #result = null;

  constructor() {
    super("filter");
    const { preset, rows, columns } = this.form.elements;
    const run = () => this.attempt(() => this.run());
    this.photo = new Slot(this, "photo", readImage, () => this.run());
    this.grid = new KernelGrid(byId("kernel"), rows, columns, (text) => this.#pasteKernel(text));
    fillOptions(preset, [...Object.keys(PRESETS), "Custom"]);
    this.#usePreset();

    this.form.onchange = ({ target }) => {
      if (target.id === "kernel-text") return;
      if (target === preset) this.#usePreset();
      if (target === rows || target === columns) this.grid.resize();
      if ([rows, columns].includes(target) || target.closest("#kernel")) preset.value = "Custom";
      run();
    };
    byId("use-kernel").onclick = () => this.#pasteKernel(byId("kernel-text").value);
    byId("camera").onclick = () => this.attempt(async () => this.photo.take(await takePhoto()));
    byId("save-png").onclick = () =>
      this.attempt(() => savePicture(this.#result.image, `${this.#result.stem}-filtered.png`));

    const stage = byId("stage");
    byId("split").oninput = ({ target }) => stage.style.setProperty("--split", `${target.value}%`);
    this.root.querySelector(".segments").onchange = ({ target }) => {
      stage.dataset.layout = target.value;
    };
  }

  open() {
    if (!this.#opened) this.attempt(() => this.run());
    this.#opened = true;
  }

  receive(files) {
    this.photo.take(files);
  }

  #usePreset() {
    const { preset, normalise, grey, activation } = this.form.elements;
    const chosen = PRESETS[preset.value];
    if (!chosen) return;
    this.grid.fill(chosen.rows.split(";").map((row) => row.trim().split(" ")));
    normalise.checked = chosen.normalise ?? false;
    grey.checked = chosen.grey ?? false;
    activation.value = chosen.activation ?? "";
  }

  #pasteKernel(text) {
    this.attempt(async () => {
      const { cells } = await engine.run("filtering.read_kernel", { text });
      const { preset, normalise, grey, activation } = this.form.elements;
      this.grid.fill(cells);
      // What a preset switched on belongs to its kernel, not to this one.
      const previous = PRESETS[preset.value] ?? {};
      if (previous.normalise) normalise.checked = false;
      if (previous.grey) grey.checked = false;
      if (previous.activation === activation.value) activation.value = "";
      preset.value = "Custom";
      await this.run();
    });
  }

  async run() {
    const photo = await this.photo.orElse(sample);
    const [{ name, bitmap }] = photo.files;
    if (!this.#result) paint(byId("before"), bitmap);
    const settings = { ...readForm(this.form), cells: this.grid.cells };
    const { image, milliseconds } = await this.ask("filtering.apply", settings, { slots: [photo] });
    const checked = this.ask("filtering.check", settings, { slots: [photo] });

    const result = { image, stem: name.replace(/\.\w+$/, "") };
    this.#result = result;
    const painted = createImageBitmap(toImageData(image)).then((filtered) => {
      if (this.#result === result) {
        paint(byId("before"), bitmap);
        paint(byId("after"), filtered);
        const aspect = Math.min(Math.max(bitmap.width / bitmap.height, 0.3), 8);
        byId("stage").style.setProperty("--aspect", aspect);
        byId("stage").classList.add("ready");
        byId("filter-size").textContent = `${image.width} × ${image.height}`;
        byId("filter-time").textContent = formatTime(milliseconds);
        byId("filter-difference").textContent = byId("filter-again").textContent = "–";
        byId("save-png").disabled = false;
      }
      filtered.close();
    });
    const [{ difference, rows, whole, again }] = await Promise.all([checked, painted]);
    if (difference === undefined) return;
    if (whole) byId("filter-again").textContent = formatTime(again);
    byId("filter-difference").textContent =
      formatError(difference) + (whole ? "" : ` in the middle ${rows} rows`);
  }
}
