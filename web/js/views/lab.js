// The Lab view: one convolution's settings, kept in the URL, and the comparison of the methods.

import { byId, fillOptions, fillTable, makeBar, readForm } from "../dom.js";
import { formatError, formatNumber, formatShape, formatTime } from "../format.js";
import { engine } from "../engine.js";
import { readBytes, Slot } from "../slots.js";
import { View } from "../view.js";
import { Viewer } from "../viewer.js";

// The fields that a loaded tensor makes redundant.
const REPLACED_FIELDS = { x: ["shape"], weight: ["filters", "kernel", "bias"] };

export class LabView extends View {
  #opened = false;
  #channelsLast = false;

  constructor() {
    super("lab");
    for (const name of ["x", "weight", "bias"]) new Slot(this, name, readBytes, () => this.run());
    this.defaults = readForm(this.form);
    this.viewer = new Viewer(byId("lab-maps"), (positions) =>
      this.attempt(() => this.#showMaps(positions)),
    );
    this.form.onchange = () => this.updateAddress();
    byId("save-npy").onclick = () => this.attempt(() => this.saveArrays());
  }

  get query() {
    const settings = Object.entries(readForm(this.form));
    const changed = settings.filter(([name, value]) => value !== this.defaults[name]);
    return new URLSearchParams(changed).toString().replaceAll("%2C", ",");
  }

  open(parameters) {
    const before = this.query;
    const isLink = parameters.size > 0;
    if (isLink || !this.#opened) {
      this.attempt(async () => {
        if (isLink) this.#readLink(parameters);
        if (!this.#opened || this.query !== before) await this.run();
      });
    }
    this.#opened = true;
    this.updateAddress();
  }

  #readLink(parameters) {
    let refusal = null;
    for (const [name, fallback] of Object.entries(this.defaults)) {
      const field = this.form.elements[name];
      const value = parameters.get(name) ?? String(fallback);
      if (field.type === "checkbox") field.checked = value === "true";
      else field.value = value;
      if (field.selectedIndex === -1) {
        field.value = fallback;
        refusal = new Error(`the link's ${name} is “${value}”, which is not one of the choices`);
      }
    }
    if (refusal) throw refusal;
  }

  /** Sends each file to the slot that its name suggests, or else to the input's. */
  receive(files) {
    for (const file of files) {
      const name = /^(w|kernel)\b|weight/i.test(file.name)
        ? "weight"
        : /^b\b|bias/i.test(file.name)
          ? "bias"
          : "x";
      this.slots.find((slot) => slot.name === name).take([file]);
    }
  }

  async run() {
    this.updateAddress();
    const settings = readForm(this.form);
    const onEvent = ({ loaded }) => {
      for (const slot of this.slots) slot.accept();
      for (const [role, names] of Object.entries(REPLACED_FIELDS)) {
        for (const name of names) this.form.elements[name].disabled = loaded.includes(role);
      }
    };
    const { rows, shaders, shapes, code } = await this.ask("lab.compare", settings, { onEvent });
    this.#channelsLast = settings.channels_last;
    this.#showChart(rows);
    this.#showShaders(shaders);
    const [x, weight, output] = [shapes.x, shapes.weight, shapes.output].map(formatShape);
    byId("lab-shapes").textContent = `input ${x}, weight ${weight}, output ${output}`;
    byId("lab-code").textContent = code;
    await this.#showMaps({});
    this.showResults(true);
  }

  #showChart(rows) {
    const slowest = Math.max(...rows.map((row) => row.total_ms));
    // The parts are timed apart from the total, so they give only the bar's proportions.
    const makeParts = ({
      upload_ms: upload,
      compute_ms: compute,
      readback_ms: readback,
      total_ms,
    }) => {
      const scale = total_ms / slowest / (upload + compute + readback);
      return makeBar({
        upload: upload * scale,
        compute: compute * scale,
        readback: readback * scale,
      });
    };
    const makeRow = (row) => [
      row.method,
      makeParts(row),
      formatTime(row.total_ms),
      formatError(row.error),
      formatNumber(row.gflops),
      formatTime(row.first_ms),
    ];
    fillTable(byId("methods"), rows.map(makeRow));
  }

  #showShaders(shaders) {
    const select = byId("shader-method");
    fillOptions(
      select,
      shaders.map(({ title }) => title),
    );
    select.onchange = () => (byId("shader").textContent = shaders[select.selectedIndex]?.glsl);
    select.onchange();
    byId("shader-panel").hidden = !shaders.length;
  }

  async #showMaps(positions) {
    const settings = { view: this.name, name: "output", channels_last: this.#channelsLast };
    this.viewer.show(await engine.run("results.show_maps", { ...settings, ...positions }));
  }
}
