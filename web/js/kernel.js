// The Filter view's presets, and the grid in which a kernel is edited. Python reads the cells.

import { element } from "./dom.js";

const LARGEST_SIDE = 31;

export const PRESETS = {
  Edges: { rows: "-1 -1 -1; -1 8 -1; -1 -1 -1", activation: "abs" },
  Sharpen: { rows: "0 -1 0; -1 5 -1; 0 -1 0" },
  Emboss: { rows: "-2 -1 0; -1 1 1; 0 1 2" },
  "Box blur": { rows: "1/9 1/9 1/9; 1/9 1/9 1/9; 1/9 1/9 1/9" },
  "Gaussian blur": {
    rows: "1 4 6 4 1; 4 16 24 16 4; 6 24 36 24 6; 4 16 24 16 4; 1 4 6 4 1",
    normalise: true,
  },
  "Motion blur": { rows: "1 1 1 1 1 1 1", normalise: true },
  "Sobel, across": { rows: "-1 0 1; -2 0 2; -1 0 1", grey: true },
  "Sobel, down": { rows: "-1 -2 -1; 0 0 0; 1 2 1", grey: true },
  Identity: { rows: "0 0 0; 0 1 0; 0 0 0" },
};

export class KernelGrid {
  #inputs = [];

  /** `rows` and `columns` are the size fields; `onTable` gets a table pasted into any cell. */
  constructor(root, rows, columns, onTable) {
    Object.assign(this, { root, rows, columns });
    root.oninput = ({ target }) => tint(target);
    root.onpaste = (event) => {
      const text = event.clipboardData.getData("text/plain");
      if (!/[\s;[]|,.*,/.test(text.trim().replace(/ *\/ */, "/"))) return;
      event.preventDefault();
      onTable(text);
    };
  }

  get cells() {
    return this.#inputs.map((row) => row.map((input) => input.value));
  }

  fill(cells) {
    const makeInput = (value, row, column) => {
      const input = element("input", { value, autocomplete: "off" });
      input.ariaLabel = `Row ${row + 1}, column ${column + 1}`;
      tint(input);
      return input;
    };
    this.#inputs = cells.map((values, row) =>
      values.map((value, column) => makeInput(value, row, column)),
    );
    this.rows.value = cells.length;
    this.columns.value = cells[0].length;
    this.root.style.setProperty("--columns", cells[0].length);
    this.root.replaceChildren(...this.#inputs.flat());
  }

  /** Grows or shrinks the grid around its middle, to the size in the fields. */
  resize() {
    const old = this.cells;
    const spread = (field, size) => {
      const length = Math.min(Math.max(Math.round(field.valueAsNumber) || size, 1), LARGEST_SIDE);
      const shift = Math.floor((size - 1) / 2) - Math.floor((length - 1) / 2);
      return Array.from({ length }, (_, index) => index + shift);
    };
    const columns = spread(this.columns, old[0].length);
    const rows = spread(this.rows, old.length);
    this.fill(rows.map((row) => columns.map((column) => old[row]?.[column] ?? "0")));
  }
}

function tint(input) {
  input.dataset.sign = Math.sign(parseFloat(input.value));
}
