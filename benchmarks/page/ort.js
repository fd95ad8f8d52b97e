// Drives onnxruntime-web. Each method that is timed reads the clock here, in JavaScript.

const BUNDLES = { webgl: "ort.webgl.min.mjs", wasm: "ort.wasm.min.mjs", webgpu: "ort.jspi.min.mjs" };
let ort;

export async function load({ provider, pack, threads }) {
  if (provider === "webgpu") {
    const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter || adapter.info.isFallbackAdapter) throw new Error("no hardware WebGPU adapter");
  }
  if (provider === "wasm" && !crossOriginIsolated) throw new Error("threads need an isolated page");
  ort = await import(`/peers/${BUNDLES[provider]}`);
  ort.env.logLevel = "error";
  ort.env.wasm.numThreads = threads ?? 1;
  ort.env.webgl.pack = pack ?? false;
}

export const isLost = () => ort.env.webgl.context?.gl?.isContextLost() ?? false;

export class Runner {
  constructor({ provider }, { inputs, shape, model, queueModels }) {
    Object.assign(this, { provider, inputs, shape, model, queueModels });
  }

  open(model, options) {
    return ort.InferenceSession.create(model, { executionProviders: [this.provider], ...options });
  }

  async run(session, input) {
    const outputs = await session.run({ [session.inputNames[0]]: input });
    this.result = outputs[session.outputNames[0]];
  }

  async timeOnHost(session, index) {
    const start = performance.now();
    await this.run(session, new ort.Tensor("float32", this.inputs[index], this.shape));
    return performance.now() - start;
  }

  async first() {
    const start = performance.now();
    this.session = await this.open(this.model);
    await this.host(0);
    return performance.now() - start;
  }

  host(index) {
    return this.timeOnHost(this.session, index);
  }

  async resident(index, count) {
    if (this.provider === "webgpu") return this.timeOnBuffers(index, count);
    // WebGL always takes and gives host arrays. It runs every node of a model, used or not, so a
    // model that repeats the layer has the same transfers and `count` times the work. Both models
    // give one row, since the time of a whole readback varies by more than a layer takes.
    this.queues ??= [await this.open(this.queueModels[0]), await this.open(this.queueModels[1])];
    return this.timeOnHost(this.queues[count > 1 ? 1 : 0], index);
  }

  async timeOnBuffers(index, count) {
    this.buffered ??= await this.open(this.model, { preferredOutputLocation: "gpu-buffer" });
    const device = await ort.env.webgpu.device;
    this.tensors ??= this.inputs.map((input) => {
      const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
      const buffer = device.createBuffer({ size: Math.ceil(input.byteLength / 16) * 16, usage });
      device.queue.writeBuffer(buffer, 0, input);
      return ort.Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: this.shape });
    });
    const start = performance.now();
    for (let left = count - 1; left >= 0; left--) {
      this.result?.dispose();
      await this.run(this.buffered, this.tensors[(index + left) % 2]);
    }
    await device.queue.onSubmittedWorkDone();
    return performance.now() - start;
  }

  output() {
    return this.result.getData(true);
  }

  async close() {
    this.result?.dispose();
    for (const tensor of this.tensors ?? []) tensor.gpuBuffer.destroy();
    for (const session of [this.session, this.buffered, ...(this.queues ?? [])]) {
      await session?.release();
    }
  }
}
