const NOTHING = "–";

/** @param {number | null | undefined} value @param {string[]} units Each is a thousand of the last. */
function scaled(value, units) {
  if (value == null) return NOTHING;
  let step = 0;
  for (; Math.abs(value) >= 999.5 && step < units.length - 1; ++step) value /= 1000;
  return `${value >= 100 || Number.isInteger(value) ? Math.round(value) : value.toPrecision(3)}\u00a0${units[step]}`;
}

/** @typedef {(value: number | null | undefined) => string} Format */

/** @type {Format} */
export const microseconds = (value) => scaled(value, ["µs", "ms", "s"]);
/** @type {Format} */
export const bytes = (value) => scaled(value, ["B", "kB", "MB", "GB", "TB"]);
/** @type {Format} */
export const flops = (value) => scaled(value || null, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
/** @type {Format} */
export const times = (value) => (value == null ? NOTHING : `${value.toFixed(2)}×`);
/** @type {Format} */
export const percent = (share) =>
  share == null ? NOTHING : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
/** @type {Format} */
export const scientific = (value) => (value == null ? NOTHING : value === 0 ? "0" : value.toExponential(1));

/** @param {number} count @param {string} noun @returns {string} */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} milliseconds @returns {string} */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @type {Intl.DateTimeFormat | undefined} It is slow to make, and most pages show no date. */
let dates;

/** @param {number} milliseconds Since 1970. @returns {string} */
export function moment(milliseconds) {
  dates ??= new Intl.DateTimeFormat(undefined, {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });
  return dates.format(milliseconds);
}

/** @param {any} job @returns {string} */
export const jobDuration = (job) =>
  job.started_at ? duration((job.finished_at ?? Date.now()) - job.started_at) : NOTHING;

/** @param {any} worker @returns {string} */
export const deviceName = (worker) => worker.tags.model ?? worker.gpu_name;

/** @param {string} path @returns {string} */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @type {Record<string, string>} */
export const BACKENDS = { triton: "Triton", cuda: "CUDA", cpu: "CPU" };

/** @param {string} text @returns {string} The same, starting with a capital. */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
