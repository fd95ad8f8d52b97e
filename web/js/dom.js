// Small helpers for building the page. Text only ever enters as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function fillOptions(select, names) {
  select.replaceChildren(...names.map((name) => new Option(name, name)));
}

/** Replaces a table's body; the first cell of each row is its heading. */
export function fillTable(table, rows) {
  const makeRow = ([heading, ...cells]) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, heading),
      ...cells.map((cell) => element("td", {}, cell)),
    );
  table.tBodies[0].replaceChildren(...rows.map(makeRow));
}

/** Makes a horizontal bar from { class name: fraction of the full width }. */
export function makeBar(parts) {
  const bar = element("div", { className: "bar" });
  for (const [className, fraction] of Object.entries(parts)) {
    bar.appendChild(element("span", { className })).style.width = `${100 * (fraction || 0)}%`;
  }
  return bar;
}

export function readForm(form) {
  const fields = [...form.elements].filter((field) => field.name);
  return Object.fromEntries(
    fields.map((field) => [field.name, field.type === "checkbox" ? field.checked : field.value]),
  );
}

export function toImageData({ pixels, width, height }) {
  const bytes = new Uint8ClampedArray(pixels.buffer, pixels.byteOffset, pixels.length);
  return new ImageData(bytes, width, height);
}
