// Shows what Python has drawn of an array: classes, an image, feature maps or text.

import { element, fillTable, makeBar, toImageData } from "./dom.js";
import { formatNumber } from "./format.js";

const SLIDERS = { item: "Batch item", slice: "Slice", page: "Page of channels" };

function makeFigure(picture, description) {
  const { width, height, caption } = picture;
  const canvas = element("canvas", { width, height, role: "img" });
  canvas.ariaLabel = description;
  canvas.classList.toggle("coarse", Math.max(width, height) <= 96);
  canvas.getContext("2d").putImageData(toImageData(picture), 0, 0);
  return element("figure", {}, canvas, element("figcaption", {}, caption));
}

function makeClasses(classes) {
  const table = element("table", { className: "classes" }, element("tbody"));
  const makeRow = ({ index, label, share, score }) => [
    element("span", { title: `class ${index}, score ${formatNumber(score)}` }, label),
    makeBar({ compute: share }),
    `${(100 * share).toFixed(1)}%`,
  ];
  fillTable(table, classes.map(makeRow));
  return table;
}

/** Returns the nodes that show one drawing. */
export function makeDrawing({ classes, image, maps, plots, text, caption }) {
  const nodes = [];
  if (classes) nodes.push(makeClasses(classes));
  if (image) nodes.push(makeFigure(image, "The array as an image"));
  if (text) nodes.push(element("pre", {}, text));
  if (maps) {
    const figures = maps.map((map) => makeFigure(map, `Channel ${map.caption}`));
    nodes.push(element("div", { className: plots ? "maps plots" : "maps" }, ...figures));
  }
  if (caption) nodes.push(element("small", {}, caption));
  return nodes;
}

/** A drawing with sliders for the axes that do not fit; `onSlide` gets their positions. */
export class Viewer {
  #body = element("div");
  #sliders = {};

  constructor(root, onSlide) {
    const row = element("div", { className: "sliders" });
    for (const [key, title] of Object.entries(SLIDERS)) {
      const input = element("input", { type: "range", min: 0, ariaLabel: title });
      const readout = element("span");
      const label = element("label", { hidden: true }, title, input, readout);
      input.oninput = () => onSlide(this.#positions());
      this.#sliders[key] = { label, input, readout };
      row.append(label);
    }
    root.append(row, this.#body);
  }

  #positions() {
    const sliders = Object.entries(this.#sliders);
    return Object.fromEntries(sliders.map(([key, { input }]) => [key, input.valueAsNumber]));
  }

  show(drawing) {
    for (const [key, { label, input, readout }] of Object.entries(this.#sliders)) {
      const count = drawing.counts?.[key] ?? 1;
      label.hidden = count < 2;
      input.max = count - 1;
      input.value = drawing.chosen?.[key] ?? 0;
      readout.textContent = `${input.valueAsNumber + 1} of ${count}`;
    }
    this.#body.replaceChildren(...makeDrawing(drawing));
  }
}
