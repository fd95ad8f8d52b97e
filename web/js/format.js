// Writes numbers, times and shapes for people to read.

export const formatNumber = (value) => Number(value.toPrecision(3)).toLocaleString("en");
export const formatError = (value) => (value === 0 ? "0" : value.toExponential(1));
export const formatShape = (shape) => `(${shape.map((size) => size ?? "?").join(", ")})`;
export const formatTime = (ms) =>
  ms < 1000 ? `${formatNumber(ms)} ms` : `${formatNumber(ms / 1000)} s`;
