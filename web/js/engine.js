// The page's end of the worker: runs one request at a time, reports progress and cancels.
//
// Python hears a cancellation only when it awaits. If it does not, the worker is replaced. The page
// keeps every file and setting, so nothing is lost with it.

const CANCEL_PATIENCE_MS = 1000;
const OVERTAKE_PATIENCE_MS = 5000;

/** Thrown at the caller of a request that was cancelled or overtaken by a newer one. */
export class Cancelled extends Error {}

class Engine extends EventTarget {
  #worker = null;
  #ready = false;
  #sent = new Map(); // slot name -> the files that the worker holds for it
  #queue = [];
  #running = null;
  #deadline = 0;

  /** What Python is doing, as { text, fraction, cancellable }, or null when it is idle. */
  activity = null;

  constructor() {
    super();
    this.#startWorker();
  }

  /**
   * Runs an action of `pyconv.page` with the files of some `slots`, and returns its result.
   * It overtakes earlier requests of the same `topic`.
   */
  run(action, settings = {}, { topic = action, slots = [], onEvent, needsProtobuf } = {}) {
    this.#dropQueued((request) => request.topic === topic);
    if (this.#running?.topic === topic) this.#abandonRunning(OVERTAKE_PATIENCE_MS);
    return new Promise((resolve, reject) => {
      const message = { action, settings, needsProtobuf };
      this.#queue.push({ message, topic, slots, onEvent, resolve, reject });
      this.#advance();
    });
  }

  /** Stops everything that is running or waiting. */
  cancel() {
    this.#dropQueued(() => true);
    if (!this.#running) return;
    this.#abandonRunning(CANCEL_PATIENCE_MS);
    this.#show({ text: "Stopping" });
  }

  #dropQueued(matches) {
    for (const request of this.#queue.filter(matches)) request.reject(new Cancelled());
    this.#queue = this.#queue.filter((request) => !matches(request));
  }

  #abandonRunning(patience) {
    this.#running.abandoned = true;
    this.#running.reject(new Cancelled());
    this.#worker.postMessage({ cancel: true });
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(() => {
      this.#stopWorker();
      this.#advance();
    }, patience);
  }

  #startWorker() {
    this.#worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    this.#worker.onerror = (event) => {
      if (!this.#ready) this.#fail(`Python could not start: ${event.message ?? "no worker"}`);
    };
    this.#show({ text: "Loading Python", fraction: 0 });
  }

  #stopWorker() {
    this.#worker.onmessage = this.#worker.onerror = null;
    this.#worker.terminate();
    this.#worker = null;
    this.#ready = false;
    this.#sent.clear();
    this.#finishRunning();
  }

  #finishRunning() {
    clearTimeout(this.#deadline);
    this.#running = null;
  }

  #fail(message) {
    const requests = [this.#running, ...this.#queue.splice(0)];
    for (const request of requests) request?.reject(new Error(message));
    this.#stopWorker();
    this.#show(null);
  }

  #receive({ event, ready, broken, reply }) {
    if (broken) return this.#fail(broken);
    if (event) {
      if (this.#running?.abandoned) return;
      return event.text ? this.#show(event) : this.#running?.onEvent?.(event);
    }
    if (ready) this.#ready = true;
    if (reply) {
      const { resolve, reject } = this.#running;
      if (reply.cancelled) reject(new Cancelled());
      else if (!("error" in reply)) resolve(reply.result);
      else reject(Object.assign(new Error(reply.error), { refused: reply.refused }));
      this.#finishRunning();
    }
    this.#advance();
  }

  #advance() {
    if (this.#running || (this.#worker && !this.#ready)) return;
    if (!this.#queue.length) return this.#show(null);
    if (!this.#worker) return this.#startWorker();
    this.#running = this.#queue.shift();
    const files = {};
    for (const slot of this.#running.slots) {
      if (this.#sent.get(slot.name) === slot.files) continue;
      files[slot.name] = slot.files;
      this.#sent.set(slot.name, slot.files);
    }
    this.#worker.postMessage({ ...this.#running.message, files });
    this.#show({ text: "Working" });
  }

  #show(activity) {
    this.activity = activity && { ...activity, cancellable: this.#ready };
    this.dispatchEvent(new Event("activity"));
  }
}

export const engine = new Engine();
