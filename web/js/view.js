// What the four views share: a form, file slots, a place for messages, and calls to Python.

import { byId } from "./dom.js";
import { Cancelled, engine } from "./engine.js";
import { saveFile } from "./exports.js";

export class View {
  slots = [];

  constructor(name) {
    this.name = name;
    this.root = byId(`${name}-view`);
    this.form = this.root.querySelector("form");
    this.message = this.root.querySelector(".message");
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.attempt(() => this.run());
    };
  }

  /** Runs when the view is shown, with the URL's parameters. */
  open() {}

  /** Takes files that were dropped or pasted outside any slot. */
  receive() {}

  /** The query that the URL should carry for this view. */
  get query() {
    return "";
  }

  /** Runs something that the person asked for, and shows why it failed if it does. */
  async attempt(work) {
    this.say("");
    try {
      await work();
    } catch (error) {
      if (error instanceof Cancelled) return;
      for (const slot of this.slots) if (error.refused?.includes(slot.name)) slot.refuse();
      this.say(error.message);
    }
  }

  say(text) {
    this.message.textContent = text;
    this.message.hidden = !text;
    if (text) this.message.scrollIntoView({ block: "nearest" });
  }

  /** Calls Python, overtaking this view's earlier call. */
  ask(action, settings, options = {}) {
    return engine.run(action, settings, { topic: this.name, slots: this.slots, ...options });
  }

  showResults(shown) {
    this.root.querySelector(".empty").hidden = shown;
    this.root.querySelector(".filled").hidden = !shown;
  }

  async saveArrays() {
    const { data, suffix } = await engine.run("results.save", { view: this.name });
    saveFile(new Blob([data]), `output.${suffix}`);
  }

  updateAddress() {
    if (this.root.hidden) return;
    history.replaceState(null, "", `#${this.name}${this.query && "?"}${this.query}`);
  }
}
