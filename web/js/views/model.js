// The Model view: an ONNX file, its input and labels, and what the network makes of them.

import { byId, element, fillOptions, fillTable, makeBar, readForm } from "../dom.js";
import { engine } from "../engine.js";
import { formatShape, formatTime } from "../format.js";
import { readBytes, readImage, sample, Slot } from "../slots.js";
import { View } from "../view.js";
import { makeDrawing, Viewer } from "../viewer.js";

const isArrayFile = (file) => /\.(np[yz]|pkl|pickle)$/i.test(file.name);
const readInput = (file) => (isArrayFile(file) ? readBytes(file) : readImage(file));

function chooseSlot(file) {
  if (file.type.startsWith("image/") || isArrayFile(file)) return "input";
  return /\.(txt|names|labels|csv)$/i.test(file.name) ? "labels" : "model";
}

async function fetchServed(name) {
  const response = await fetch(`models/${name.split("/").map(encodeURIComponent).join("/")}`);
  if (!response.ok) throw new Error(`“${name}” is no longer on the server`);
  return new File([await response.blob()], name.split("/").pop());
}

export class ModelView extends View {
  #layout = null; // how the last run laid out its photo, which its image outputs follow
  #described = null; // the model files that the results belong to
  #servedLabels = null;

  constructor() {
    super("model");
    this.model = new Slot(this, "model", readBytes, () => this.#changeModel());
    this.input = new Slot(this, "input", readInput, () => this.#runIfReady());
    this.labels = new Slot(this, "labels", readBytes, () => this.#layout && this.#showOutput());
    this.viewer = new Viewer(byId("model-shown"), (positions) =>
      this.attempt(() => this.#showOutput(positions)),
    );
    this.form.onchange = ({ target }) => target.name && this.attempt(() => this.#runIfReady());
    byId("model-output").onchange = () => this.attempt(() => this.#showOutput());
    byId("save-outputs").onclick = () => this.attempt(() => this.saveArrays());
    this.attempt(() => this.#offerServedModels());
  }

  receive(files) {
    for (const slot of this.slots)
      slot.take(files.filter((file) => chooseSlot(file) === slot.name));
  }

  async #offerServedModels() {
    const entries = await (await fetch("models.json")).json();
    const select = byId("served-models");
    select.append(...entries.map(({ name }) => new Option(name)));
    byId("served").hidden = !entries.length;
    select.onchange = () =>
      this.attempt(async () => {
        const entry = entries[select.selectedIndex - 1];
        if (!entry) return;
        const files = await Promise.all([entry.name, ...entry.data].map(fetchServed));
        const labels = await Promise.all(entry.labels.map(fetchServed));
        if (entry !== entries[select.selectedIndex - 1]) return;
        if (labels.length || this.labels.files === this.#servedLabels) {
          this.#servedLabels = labels.map((blob) => ({ name: blob.name, blob }));
          this.labels.hold(this.#servedLabels);
        }
        await this.model.take(files);
      });
  }

  async #changeModel() {
    const select = byId("served-models");
    if (select.value.split("/").pop() !== this.model.files[0]?.name) select.value = "";
    if (this.model.files.length) return this.run();
    this.#layout = null;
    this.showResults(false);
  }

  async #runIfReady() {
    if (this.model.files.length) await this.run();
  }

  async run() {
    if (!this.model.files.length) throw new Error("choose an ONNX model first");
    const slots = [this.model, await this.input.orElse(sample)];
    const settings = readForm(this.form);
    const options = { slots, needsProtobuf: true };

    this.#showSignature(await this.ask("model.describe", settings, options));
    this.model.accept();
    const { names, layout, preview, milliseconds } = await this.ask("model.run", settings, options);
    this.input.accept();
    this.#layout = layout;
    byId("steps-panel").hidden = true;
    const select = byId("model-output");
    const chosen = select.value;
    fillOptions(select, names);
    if (names.includes(chosen)) select.value = chosen;
    select.hidden = names.length < 2;
    byId("model-time").textContent =
      `${formatTime(milliseconds)}, with transfers and any compiling`;
    byId("model-input").replaceChildren(...makeDrawing({ image: preview }));
    const shown = this.#showOutput().then(() => (byId("model-result").hidden = false));
    const [{ steps }] = await Promise.all([this.ask("model.profile", settings, options), shown]);
    this.#showSteps(steps);
  }

  #showSignature({ name, tensors }) {
    const makeRow = ({ role, name, type, shape }) => [role, name, type, formatShape(shape)];
    fillTable(byId("signature"), tensors.map(makeRow));
    byId("model-name").textContent = name;
    if (this.#described !== this.model.files) {
      byId("model-result").hidden = byId("steps-panel").hidden = true;
      this.#layout = null;
    }
    this.#described = this.model.files;
    this.showResults(true);
  }

  async #showOutput(positions = {}) {
    const name = byId("model-output").value;
    const settings = { view: this.name, name, ...this.#layout, ...positions };
    const drawing = await engine.run("results.show_output", settings, { slots: [this.labels] });
    this.viewer.show(drawing);
    if (drawing.problem) {
      this.labels.refuse();
      this.say(drawing.problem);
    } else if (drawing.classes) {
      this.labels.accept();
    }
  }

  #showSteps(steps) {
    const slowest = Math.max(...steps.map((step) => step.milliseconds));
    const total = steps.reduce((sum, step) => sum + step.milliseconds, 0);
    const makeRow = ({ kind, kernel, nodes, shape, milliseconds }) => [
      element(
        "div",
        {},
        `${kernel} ${formatShape(shape)}`,
        element("small", { title: nodes }, nodes),
      ),
      makeBar({
        [kind === "upload" || kind === "readback" ? kind : "compute"]: milliseconds / slowest,
      }),
      formatTime(milliseconds),
    ];
    fillTable(byId("steps"), steps.map(makeRow));
    byId("steps-total").textContent =
      `${steps.length} steps, timed one by one: ${formatTime(total)}`;
    byId("steps-panel").hidden = false;
  }
}
