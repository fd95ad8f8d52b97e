// Wires the page's frame: the views' tabs, the GPU's name, progress, and dropped or pasted files.

import { byId, fillOptions } from "./dom.js";
import { Cancelled, engine } from "./engine.js";
import { copyText } from "./exports.js";
import { FilterView } from "./views/filter.js";
import { LabView } from "./views/lab.js";
import { ModelView } from "./views/model.js";
import { PythonView } from "./views/python.js";

const ACTIVATIONS = `relu relu6 leaky_relu elu selu sigmoid hard_sigmoid hard_swish silu gelu tanh
  softplus softsign abs`.split(/\s+/);

for (const select of document.querySelectorAll("select[name=activation]")) {
  fillOptions(select, ACTIVATIONS);
  select.prepend(new Option("none", "", true, true));
}
for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = () => copyText(button, byId(button.dataset.copy).textContent);
}

const filter = new FilterView();
const views = [filter, new LabView(), new ModelView(), new PythonView(filter.photo)];
let current;

function route() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  current = views.find((view) => view.name === name) ?? filter;
  for (const view of views) {
    view.root.hidden = view !== current;
    const link = document.querySelector(`nav a[href="#${view.name}"]`);
    link.ariaCurrent = view === current ? "page" : null;
    if (view === current) document.title = `${link.textContent} · pyconv`;
  }
  current.open(new URLSearchParams(query));
}

function showActivity() {
  const { activity } = engine;
  byId("activity").hidden = !activity;
  document.querySelector("main").ariaBusy = Boolean(activity);
  if (!activity) return;
  byId("activity-text").textContent = activity.text;
  byId("cancel").hidden = !activity.cancellable;
  if (activity.fraction === undefined) byId("activity-bar").removeAttribute("value");
  else byId("activity-bar").value = activity.fraction;
}

async function showDevice() {
  let device;
  try {
    device = await engine.run("device.describe");
  } catch (error) {
    if (error instanceof Cancelled) return showDevice();
    byId("device-name").textContent = "No device";
    return current.say(error.message);
  }
  const onGpu = device.backend === "webgl";
  byId("device").dataset.kind = !onGpu ? "none" : device.software ? "software" : "hardware";
  byId("device").title = device.renderer;
  byId("device-name").textContent = device.name;
  byId("notice").hidden = onGpu;
  byId("notice").textContent =
    `There is no WebGL2 here, so everything runs on numpy, which is slower. ${device.reason}`;
}

function takeFiles(event, files) {
  if (!files.length) return;
  event.preventDefault();
  const slot = current.slots.find(({ root }) => root.contains(event.target));
  if (slot) slot.take([...files]);
  else current.receive([...files]);
}

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  takeFiles(event, event.dataTransfer.files);
});
addEventListener("paste", (event) => {
  // Spreadsheets put a picture of the cells beside their text; a field wants the text.
  const isText = event.clipboardData.types.includes("text/plain");
  const inField = event.target.matches?.("textarea, input:not([type])");
  if (!(isText && inField)) takeFiles(event, event.clipboardData.files);
});

byId("cancel").onclick = () => {
  engine.cancel();
  current.say("Cancelled.");
};
engine.addEventListener("activity", showActivity);
addEventListener("hashchange", route);
showActivity();
showDevice();
route();
