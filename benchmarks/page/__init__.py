"""The half of the benchmark that runs in the browser, under Pyodide."""
