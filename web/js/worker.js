// Boots Pyodide in the worker, and passes the page's requests to `pyconv.page.workspace`.

const SITE = new URL("..", import.meta.url);

async function download(path) {
  const response = await fetch(new URL(path, SITE));
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
  return response;
}

const report = (text, fraction) => postMessage({ event: { text, fraction } });
const majorOf = (version) => version.split(".")[0];

async function boot() {
  report("Loading Python", 0.05);
  const site = await (await download("pyconv-site.json")).json();
  const indexURL = new URL(site.pyodideUrl, SITE).href;
  const { loadPyodide, version } = await import(`${indexURL}pyodide.mjs`);

  // The site's wheels suit one series of Pyodide; any other must bring its own.
  const suited = majorOf(version) === majorOf(site.pyodideVersion);
  const fetchPackage = async (name) => {
    const path = (suited || name === "pyconv") && site.packages[name];
    return path ? (await download(path)).arrayBuffer() : null;
  };
  const [pyodide, numpy, pyconv] = await Promise.all([
    loadPyodide({ indexURL }),
    fetchPackage("numpy"),
    fetchPackage("pyconv"),
  ]);
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  const install = async (name, archive) => {
    if (archive) pyodide.unpackArchive(archive, "zip", { extractDir });
    else await pyodide.loadPackage(name);
  };

  report("Loading numpy", 0.6);
  await install("numpy", numpy);
  pyodide.runPython("import numpy");
  report("Starting pyconv", 0.85);
  await install("pyconv", pyconv);

  const toPlain = (proxy) => proxy.toJs({ dict_converter: Object.fromEntries });
  const workspace = pyodide
    .pyimport("pyconv.page.workspace")
    .Workspace((event) => postMessage({ event: toPlain(event) }));
  let hasProtobuf = false;

  return {
    cancel: () => workspace.cancel(),
    async handle({ action, settings, files, needsProtobuf }) {
      if (needsProtobuf && !hasProtobuf) {
        await install("protobuf", await fetchPackage("protobuf"));
        pyodide.runPython("import importlib; importlib.invalidate_caches()");
        hasProtobuf = true;
      }
      for (const [slot, list] of Object.entries(files)) {
        const contents = pyodide.toPy(await Promise.all(list.map(readFile)));
        workspace.store(slot, contents);
        contents.destroy();
      }
      const request = pyodide.toPy(settings);
      const reply = await workspace.handle(action, request);
      try {
        return toPlain(reply);
      } finally {
        request.destroy();
        reply.destroy();
      }
    },
  };
}

/** Returns a file's bytes, or the RGBA pixels of one that the page has decoded. */
async function readFile({ name, blob, bitmap }) {
  if (!bitmap) return { name, data: new Uint8Array(await blob.arrayBuffer()) };
  const { width, height } = bitmap;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  const { data } = context.getImageData(0, 0, width, height);
  return { name, data: new Uint8Array(data.buffer), size: [height, width] };
}

const python = boot();
python.then(
  () => postMessage({ ready: true }),
  (error) => postMessage({ broken: `Python could not start: ${error.message}` }),
);

onmessage = async ({ data }) => {
  const { cancel, handle } = await python;
  if (data.cancel) return cancel();
  try {
    const reply = await handle(data);
    const large = reply.result?.image?.pixels ?? reply.result?.data;
    postMessage({ reply }, large ? [large.buffer] : []);
  } catch (error) {
    postMessage({ broken: `Python stopped: ${error.message}` });
  }
};
