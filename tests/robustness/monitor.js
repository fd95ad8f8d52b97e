// Watches the real WebGL2 context from outside pyconv, and makes it as weak as a test asks.
// Every call still goes to the browser's own implementation, unless it is one that must fail.

(() => {
  const GL = WebGL2RenderingContext;
  const real = {};
  const KINDS = ["Texture", "Framebuffer", "Program", "Shader", "Buffer"];
  const TEXEL_BYTES = { [GL.RGBA16F]: 8, [GL.RG32F]: 8, [GL.R32F]: 4, [GL.R16F]: 2 };
  const states = new Map();

  const monitor = (globalThis.monitor = {
    // Settings: limits (by GL name), floatTargets, memory, renderer, fault.
    reset(json) {
      this.settings = { limits: {}, ...JSON.parse(json) };
      this.violations = [];
      this.trace = this.trigger = null;
      this.refusals = this.failNext = this.peakBytes = this.draws = this.mostTexels = 0;
    },
    // Run `action` just before the GL call after the next `skip`, counting those named `name`.
    before(name, skip, action) {
      this.trigger = { name, skip, action: action || (() => this.lose()) };
    },
    lose() {
      for (const [gl] of liveStates()) real.getExtension.call(gl, "WEBGL_lose_context").loseContext();
    },
    report() {
      const live = { contexts: 0, bytes: 0 };
      for (const kind of [...KINDS, "Sync"]) live[kind] = 0;
      for (const [gl, state] of liveStates()) {
        live.contexts += 1;
        live.bytes += state.bytes;
        for (const kind of state.objects.values()) live[kind] += 1;
      }
      const { violations, trace, refusals, peakBytes, draws, mostTexels } = this;
      const armed = this.trigger !== null;
      return JSON.stringify({ live, violations, trace, refusals, peakBytes, draws, mostTexels, armed });
    },
  });
  monitor.reset("{}");

  function liveStates() {
    for (const gl of states.keys()) if (real.isContextLost.call(gl)) states.delete(gl);
    return states;
  }

  function stateOf(gl) {
    if (!states.has(gl)) states.set(gl, { objects: new Map(), bytes: 0, bound: {}, unit: 0 });
    return states.get(gl);
  }

  function demand(limit, used) {
    const most = monitor.settings.limits[limit];
    if (used > most) monitor.violations.push(`${used} is past ${limit} = ${most}`);
  }

  function tooManyTargets(state) {
    return (state.framebuffer?.targets ?? 1) > monitor.settings.floatTargets;
  }

  // A refused allocation leaves a real object with no storage, and sets the error flag.
  function allocate(state, object, bytes, call) {
    if (monitor.failNext > 0 || state.bytes + bytes > monitor.settings.memory) {
      monitor.failNext = Math.max(monitor.failNext - 1, 0);
      monitor.refusals += 1;
      state.outOfMemory = true;
      return;
    }
    if (object) object.bytes = bytes;
    state.bytes += bytes;
    monitor.peakBytes = Math.max(monitor.peakBytes, state.bytes);
    call();
  }

  function checkProgram(gl, program) {
    const query = (name, ...rest) => real[name].call(gl, program, ...rest);
    const indices = [...Array(query("getProgramParameter", GL.ACTIVE_UNIFORMS)).keys()];
    const blocks = query("getActiveUniforms", indices, GL.UNIFORM_BLOCK_INDEX) ?? [];
    const sizes = query("getActiveUniforms", indices, GL.UNIFORM_SIZE) ?? [];
    const vectors = sizes.reduce((sum, size, index) => sum + (blocks[index] < 0 ? size : 0), 0);
    demand("MAX_FRAGMENT_UNIFORM_VECTORS", vectors);
    for (const block of new Set(blocks.filter((index) => index >= 0))) {
      const size = query("getActiveUniformBlockParameter", block, GL.UNIFORM_BLOCK_DATA_SIZE);
      demand("MAX_UNIFORM_BLOCK_SIZE", size);
    }
  }

  // Each takes the context's state, the call's arguments and a function that makes the call.
  const hooks = {
    getParameter(state, [key], call) {
      const { limits, renderer } = monitor.settings;
      const name = Object.keys(limits).find((limit) => GL[limit] === key);
      return key === GL.RENDERER && renderer ? renderer : name ? limits[name] : call();
    },
    getExtension(state, [name], call) {
      const hidden = monitor.settings.fault === "no float targets";
      return hidden && name === "EXT_color_buffer_float" ? null : call();
    },
    getError(state, args, call) {
      if (state.outOfMemory) {
        state.outOfMemory = false;
        return GL.OUT_OF_MEMORY;
      }
      const error = call();
      if (error && !monitor.refusals && !this.isContextLost()) {
        monitor.violations.push(`GL error 0x${error.toString(16)}`);
      }
      return error;
    },
    shaderSource(state, args, call) {
      if (monitor.settings.fault === "clamped fetches") {
        const clamped = "texelFetch(t, clamp(p, ivec3(0), textureSize(t, 0) - 1), 0)";
        const body = args[1].replaceAll("texelFetch(", "FETCH(");
        args[1] = body.replace("\n", `\n#define FETCH(t, p, level) ${clamped}\n`);
      }
      if (monitor.settings.fault === "refused shaders") args[1] += "\n#error refused\n";
      call();
    },
    activeTexture(state, [unit], call) {
      state.unit = unit - GL.TEXTURE0;
      demand("MAX_TEXTURE_IMAGE_UNITS", state.unit + 1);
      call();
    },
    bindTexture(state, [, texture], call) {
      state.bound[state.unit] = texture;
      call();
    },
    bindBuffer(state, [, buffer], call) {
      state.buffer = buffer;
      call();
    },
    bindFramebuffer(state, [, framebuffer], call) {
      state.framebuffer = framebuffer;
      call();
    },
    texStorage3D(state, args, call) {
      const [, , format, width, height, layers] = args;
      demand("MAX_TEXTURE_SIZE", Math.max(width, height));
      demand("MAX_ARRAY_TEXTURE_LAYERS", layers);
      if (monitor.settings.fault === "half precision" && format === GL.RGBA32F) args[2] = GL.RGBA16F;
      const bytes = width * height * layers * (TEXEL_BYTES[format] ?? 16);
      allocate(state, state.bound[state.unit], bytes, call);
    },
    bufferData(state, [, data], call) {
      allocate(state, state.buffer, data.byteLength ?? data, call);
    },
    framebufferTextureLayer(state, [, attachment], call) {
      demand("MAX_COLOR_ATTACHMENTS", attachment - GL.COLOR_ATTACHMENT0 + 1);
      call();
    },
    drawBuffers(state, [buffers], call) {
      demand("MAX_DRAW_BUFFERS", buffers.length);
      if (state.framebuffer) state.framebuffer.targets = buffers.length;
      call();
    },
    checkFramebufferStatus(state, args, call) {
      return tooManyTargets(state) ? GL.FRAMEBUFFER_UNSUPPORTED : call();
    },
    useProgram(state, [program], call) {
      if (program && !program.checked && monitor.settings.limits.MAX_UNIFORM_BLOCK_SIZE) {
        program.checked = true;
        if (!this.isContextLost()) checkProgram(this, program);
      }
      call();
    },
    viewport(state, [, , width, height], call) {
      state.area = width * height;
      call();
    },
    drawArrays(state, args, call) {
      const targets = state.framebuffer?.targets ?? 1;
      if (tooManyTargets(state)) monitor.violations.push(`a draw into ${targets} float targets`);
      monitor.draws += 1;
      monitor.mostTexels = Math.max(monitor.mostTexels, state.area * targets);
      call();
    },
  };

  for (const kind of [...KINDS, "Sync"]) {
    hooks[kind === "Sync" ? "fenceSync" : `create${kind}`] = (state, args, call) => {
      const object = call();
      if (object) state.objects.set(object, kind);
      return object;
    };
    hooks[`delete${kind}`] = (state, [object], call) => {
      if (state.objects.delete(object)) state.bytes -= object.bytes ?? 0;
      call();
    };
  }

  for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(GL.prototype))) {
    if (typeof value !== "function" || name === "constructor") continue;
    real[name] = value;
    GL.prototype[name] = function (...args) {
      const { trigger, trace } = monitor;
      const state = stateOf(this);
      trace?.push(name);
      if (trigger && (trigger.name === name || trigger.name === "any") && trigger.skip-- === 0) {
        monitor.trigger = null;
        trigger.action();
      }
      const call = () => value.apply(this, args);
      return name in hooks ? hooks[name].call(this, state, args, call) : call();
    };
  }

  const getContext = OffscreenCanvas.prototype.getContext;
  OffscreenCanvas.prototype.getContext = function (...args) {
    return monitor.settings.fault === "no context" ? null : getContext.apply(this, args);
  };
})();
