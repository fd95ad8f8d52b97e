// Boots Pyodide, then fetches jobs from the harness server and posts their results.

// A Blob body keeps the bytes out of the DevTools protocol, which large arrays would overflow.
const post = (path, body) => fetch(path, { method: "POST", body: new Blob([body]) });
const fetchBuffer = async (path) => (await fetch(path)).arrayBuffer();

async function boot() {
  if (startErrors.length) throw new Error(`the prelude failed: ${startErrors.join("; ")}`);
  const archives = ["/numpy.whl", "/protobuf.whl", "/source.zip"].map(fetchBuffer);
  const { loadPyodide } = await import("/pyodide/pyodide.mjs");
  const pyodide = await loadPyodide();
  const sitePackages = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const archive of archives) {
    pyodide.unpackArchive(await archive, "zip", { extractDir: sitePackages });
  }
  pyodide.runPython(await (await fetch("jobs.py")).text());
  return pyodide;
}

try {
  window.lifeline = await fetch("/alive");
  window.pyodide = await boot();
  const runJob = pyodide.globals.get("run_job");
  // A fatal error inside an async job would otherwise leave its promise pending for ever.
  pyodide._api.on_fatal = (error) => post("/failure", `Pyodide died: ${error}`);
  await post("/result", "ready");
  for (;;) {
    const job = await fetchBuffer("/job");
    if (job.byteLength) await post("/result", await runJob(job));
  }
} catch (error) {
  await post("/failure", `${error}\n${error.stack ?? ""}`);
}
