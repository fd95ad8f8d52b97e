// The Python view: an editor, its examples, and the output. Code from a link waits for Run.

import { byId, element } from "../dom.js";
import { copyText } from "../exports.js";
import { sample } from "../slots.js";
import { View } from "../view.js";
import { makeDrawing } from "../viewer.js";

const EXAMPLES = {
  "Find edges": "edges.py",
  "Stack Keras layers": "layers.py",
  "Compare the methods": "compare.py",
  "Smooth a signal": "signal.py",
  "Play the Game of Life": "life.py",
};

export class PythonView extends View {
  #opened = false;
  #latestRun = null;
  #draft = ""; // the person's own code, which choosing an example does not discard

  constructor(photo) {
    super("python");
    this.photo = photo;
    this.editor = byId("code");
    this.examples = byId("examples");
    const options = Object.entries(EXAMPLES).map(([title, file]) => new Option(title, file));
    this.examples.append(...options, new Option("Your code", ""));
    this.examples.onchange = () => this.attempt(() => this.#loadExample());
    this.editor.oninput = () => {
      this.#draft = this.editor.value;
      this.examples.value = "";
    };
    this.#wireKeys();
    byId("share").onclick = ({ target }) => {
      const link = new URL(`#python?${new URLSearchParams({ code: this.editor.value })}`, location);
      copyText(target, link.href);
    };
  }

  open(parameters) {
    if (parameters.has("code")) {
      this.editor.value = parameters.get("code");
      this.#draft ||= this.editor.value;
      this.examples.value = "";
      byId("from-link").hidden = false;
    } else if (!this.#opened) {
      this.attempt(() => this.#loadExample());
    }
    this.#opened = true;
  }

  #wireKeys() {
    let previousKey = "";
    this.editor.onkeydown = (event) => {
      const { value, selectionStart } = this.editor;
      const line = value.slice(0, selectionStart).split("\n").pop();
      let typed = null;
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.form.requestSubmit();
      else if (event.key === "Enter")
        typed = `\n${line.match(/^ */)}${/:$/.test(line) ? "    " : ""}`;
      else if (event.key === "Tab" && !event.shiftKey && this.#takesTab(previousKey))
        typed = "    ";
      previousKey = event.key;
      if (typed === null || event.isComposing) return;
      event.preventDefault();
      document.execCommand("insertText", false, typed); // unlike setting the value, this can be undone
    };
    // Someone tabbing through the page is passing by, not indenting.
    this.editor.onfocus = () => (previousKey = "Escape");
    this.editor.onclick = () => (previousKey = "");
  }

  #takesTab(previousKey) {
    return previousKey !== "Escape" && this.editor.selectionStart === this.editor.selectionEnd;
  }

  async #loadExample() {
    const file = this.examples.value;
    if (!file) {
      this.editor.value = this.#draft;
      return;
    }
    const code = await (await fetch(`examples/${file}`)).text();
    if (file !== this.examples.value) return; // typing or a link came first
    this.editor.value = code;
    await this.run();
  }

  async run() {
    const code = this.editor.value;
    const output = byId("console");
    byId("from-link").hidden = true;
    output.replaceChildren();
    // Text is added in batches, since a loop can print faster than the page can lay it out.
    let pending = "";
    const flush = () => {
      if (!pending || this.#latestRun !== flush) return;
      if (!output.lastChild?.matches("pre")) output.append(element("pre"));
      output.lastChild.append(pending);
      pending = "";
    };
    this.#latestRun = flush;
    const onEvent = ({ printed, shown }) => {
      if (shown) {
        flush();
        const title = element("h3", {}, shown.title);
        output.append(element("div", { className: "viewer" }, title, ...makeDrawing(shown)));
      } else {
        if (!pending) setTimeout(flush, 100);
        pending += printed;
      }
    };
    const options = { slots: [await this.photo.orElse(sample)], onEvent, needsProtobuf: true };
    const { traceback } = await this.ask("console.run", { code }, options);
    flush();
    if (traceback) output.append(element("pre", { className: "traceback" }, traceback));
  }
}
