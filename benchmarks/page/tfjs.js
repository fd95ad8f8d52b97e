// Drives TensorFlow.js on WebGL. Each method that is timed reads the clock here, in JavaScript.

const loadScript = (src) =>
  new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`could not load ${src}`));
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });

export async function load({ flags }) {
  await loadScript("/peers/tf-core.es2017.min.js");
  await loadScript("/peers/tf-backend-webgl.es2017.min.js");
  tf.enableProdMode();
  tf.env().set("SOFTWARE_WEBGL_ENABLED", true);
  for (const [name, value] of Object.entries(flags)) tf.env().set(name, value);
  if (!(await tf.setBackend("webgl"))) throw new Error("TensorFlow.js found no WebGL");
}

export const isLost = () => tf.backend().gpgpu.gl.isContextLost();

const activate = (x, { activation }) => (activation === "linear" ? x : tf[activation](x));
const fuse = ({ strides, pad, dilations, activation }, x, filter, bias) =>
  ({ x, filter, bias, strides, pad, dilations, activation });

// TensorFlow.js has no grouped convolution, and no fused form of the 3-D and transposed ones.
const KERNELS = {
  conv: (step, [x], [filter, bias]) => tf.fused.conv2d(fuse(step, x, filter, bias)),
  depthwise: (step, [x], [filter, bias]) => tf.fused.depthwiseConv2d(fuse(step, x, filter, bias)),
  grouped(step, [x], weights) {
    const convolve = (part, group) =>
      tf.fused.conv2d(fuse(step, part, weights[group], weights[step.groups + group]));
    return tf.concat(tf.split(x, step.groups, 3).map(convolve), 3);
  },
  conv3d(step, [x], [filter, bias]) {
    const y = tf.conv3d(x, filter, step.strides, step.pad, "NDHWC", step.dilations);
    return activate(tf.add(y, bias), step);
  },
  transposed(step, [x], [filter, bias]) {
    const y = tf.conv2dTranspose(x, filter, step.shape, step.strides, step.pad);
    return activate(tf.add(y, bias), step);
  },
  dense: ({ activation }, [a], [b, bias]) => tf.fused.matMul({ a, b, bias, activation }),
  add: (step, [a, b]) => activate(tf.add(a, b), step),
  maxPool: (step, [x]) => tf.maxPool(x, step.kernel, step.strides, step.pad),
  averagePool: (step, [x]) => tf.avgPool(x, step.kernel, 1, "valid"),
  reshape: (step, [x]) => tf.reshape(x, step.shape),
  depthToSpace: (step, [x]) => tf.depthToSpace(x, step.block),
};

export class Runner {
  constructor({ precompile }, { inputs, shape, steps, weights }) {
    Object.assign(this, { precompile, inputs, steps, buffer: weights.buffer });
    this.shape = shape.length === 3 ? [shape[0], 1, shape[1], shape[2]] : shape;
    const users = steps.flatMap((step, index) => step.inputs.map((input) => [input, index]));
    this.lastUser = new Map(users);
  }

  // Frees each tensor after its last use, as a converted graph model does.
  apply(x) {
    const values = [x];
    this.steps.forEach((step, index) => {
      const operands = step.inputs.map((input) => values[input]);
      values.push(tf.tidy(() => KERNELS[step.kind](step, operands, this.weights[index])));
      for (const input of step.inputs) {
        if (input > 0 && this.lastUser.get(input) === index) values[input].dispose();
      }
    });
    return values.at(-1);
  }

  async first() {
    const start = performance.now();
    const toTensor = ({ offset, shape }) =>
      tf.tensor(new Float32Array(this.buffer, offset, tf.util.sizeFromShape(shape)), shape);
    this.weights = this.steps.map((step) => step.weights.map(toTensor));
    if (this.precompile) {
      // A compile-only pass uploads nothing, so it gets weights of its own.
      const weights = this.weights;
      this.weights = this.steps.map((step) => step.weights.map(toTensor));
      tf.env().set("ENGINE_COMPILE_ONLY", true);
      tf.tidy(() => void this.apply(tf.tensor(this.inputs[0], this.shape)));
      tf.env().set("ENGINE_COMPILE_ONLY", false);
      tf.backend().checkCompileCompletion();
      tf.backend().getUniformLocations();
      tf.dispose(this.weights);
      this.weights = weights;
    }
    await this.host(0, "sync");
    return performance.now() - start;
  }

  async host(index, read) {
    const start = performance.now();
    const x = tf.tensor(this.inputs[index], this.shape);
    const y = this.apply(x);
    this.result = read === "sync" ? y.dataSync() : await y.data();
    tf.dispose([x, y]);
    return performance.now() - start;
  }

  async resident(index, count) {
    this.tensors ??= this.inputs.map((input) => tf.tensor(input, this.shape));
    const start = performance.now();
    for (let left = count - 1; left >= 0; left--) {
      this.kept?.dispose();
      this.kept = this.apply(this.tensors[(index + left) % 2]);
    }
    // Reading one element waits for every draw before it.
    const origin = this.kept.shape.map(() => 0);
    tf.tidy(() => void tf.slice(this.kept, origin, origin.map(() => 1)).dataSync());
    this.result = null;
    return performance.now() - start;
  }

  async output() {
    return this.result ?? this.kept.dataSync();
  }

  async close() {
    tf.dispose([this.weights ?? [], this.tensors ?? [], this.kept ?? []]);
  }
}
