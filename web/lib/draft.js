// The definition that is being written. Its fields hold what was typed, and outlast a reload.

import { kept } from "./dom.js";

/** @typedef {{name: string, shape: string, dtype: string, low: string, high: string}} TensorFields */
/**
 * @typedef {object} Draft
 * @property {string} name
 * @property {string} kind
 * @property {string} description
 * @property {string} reference
 * @property {TensorFields[]} inputs
 * @property {TensorFields[]} outputs
 * @property {Record<string, string>[]} sizes
 * @property {string[]} dtypes
 * @property {string} backend
 * @property {string} max_iterations
 * @property {{source: string, licence: string, text: string}[]} examples
 * @property {string} [device]
 * @property {boolean} [uses_model] Whether the language model is to try too.
 * @property {{field: string, message: string}[]} [faults] That a job found.
 */

const KEYWORDS = "and or not if else for in is lambda";
const KNOWN_NAMES = new Set(
  `${KEYWORDS} True False None torch F nn math abs min max sum len range float int tuple list zip slice pow round`.split(
    " ",
  ),
);

/** @returns {Draft | null} */
export const loadDraft = () => kept.get("draft");

/** @param {Draft} draft */
export const saveDraft = (draft) => kept.set("draft", draft);

/** @param {unknown} value @returns {any[]} */
const listed = (value) => (Array.isArray(value) ? value : []);

/** @param {any} [tensor] @returns {TensorFields} */
export function tensorFields(tensor) {
  const [name, dtype, low, high] = ["name", "dtype", "low", "high"].map((key) => String(tensor?.[key] ?? ""));
  return {
    name,
    shape: Array.isArray(tensor?.shape) ? tensor.shape.join(", ") || "[]" : String(tensor?.shape ?? ""),
    dtype,
    low,
    high,
  };
}

/** @param {any} definition @returns {Draft} */
export function draftOf(definition) {
  const [name, kind, description, reference] = ["name", "kind", "description", "reference"].map((key) =>
    String(definition[key] ?? ""),
  );
  return {
    name,
    kind,
    description,
    reference,
    inputs: listed(definition.inputs).map(tensorFields),
    outputs: listed(definition.outputs).map(tensorFields),
    sizes: listed(definition.scenarios?.sizes).map((row) =>
      Object.fromEntries(Object.entries(row ?? {}).map(([size, value]) => [size, String(value)])),
    ),
    dtypes: listed(definition.scenarios?.dtypes ?? ["float32"]).map(String),
    backend: String(definition.backend ?? "triton").toLowerCase(),
    max_iterations: String(definition.max_iterations ?? 5),
    examples: listed(definition.examples),
  };
}

/**
 * The sizes that the shapes and ranges name, in order.
 * @param {Draft} draft @returns {string[]}
 */
export function sizeNames(draft) {
  const texts = [...draft.inputs, ...draft.outputs].map(({ shape, low, high }) => `${shape} ${low} ${high}`);
  return [...new Set(texts.join(" ").match(/\b[A-Za-z_]\w*/g))];
}

/**
 * A number if it reads as one. Anything else goes as typed, for the router to judge.
 * @param {string} text
 */
const numberOr = (text) => (/^\s*-?\d{1,15}(\.\d+)?\s*$/.test(text) ? Number(text) : text.trim());

/** @param {TensorFields} fields */
function tensorOf({ name, shape, dtype, low, high }) {
  const extents = shape.trim().replace(/^[[(]|,?\s*[\])]?$/g, "");
  return {
    name: name.trim(),
    ...(shape.trim() && { shape: extents ? extents.split(",").map(numberOr) : [] }),
    ...(dtype && { dtype }),
    ...(low.trim() && { low: numberOr(low) }),
    ...(high.trim() && { high: numberOr(high) }),
  };
}

/** @param {Draft} draft @returns {any} */
export function definitionOf(draft) {
  const { kind, description, reference, backend, examples } = draft;
  const names = sizeNames(draft);
  const sizes = draft.sizes.map((row) =>
    Object.fromEntries(names.map((name) => [name, numberOr(Object.hasOwn(row, name) ? row[name] : "")])),
  );
  return {
    definition_version: 1,
    name: draft.name.trim(),
    kind,
    description,
    reference,
    inputs: draft.inputs.map(tensorOf),
    outputs: draft.outputs.map(tensorOf),
    ...(draft.inputs.length > 0 && {
      scenarios: { sizes: names.length > 0 ? sizes : [], dtypes: draft.dtypes },
    }),
    backend,
    max_iterations: numberOr(draft.max_iterations),
    ...(draft.uses_model && examples.length > 0 && { examples }),
  };
}

/** @param {string} code */
const withoutStrings = (code) => code.replace(/"[^"\n]*"|'[^'\n]*'|#.*/g, "0");

/** @param {string} text @returns {"model" | "function" | "expression" | "english"} */
export function formOf(text) {
  if (/^class Model\b/m.test(text)) return "model";
  if (/^def \w+\s*\(/m.test(text)) return "function";
  const code = withoutStrings(text).replace(new RegExp(`\\b(${KEYWORDS.replaceAll(" ", "|")})\\b`, "g"), "+");
  const hasWordsInARow = /[\w)]\s+[A-Za-z_\d]/.test(code);
  return hasWordsInARow || !/[(*/@[<>]|\w\.\w|\s[+-]\s|\w\+\w/.test(withoutStrings(text))
    ? "english"
    : "expression";
}

/**
 * The names that an expression reads but does not define.
 * @param {string} expression
 */
function freeNames(expression) {
  const names = withoutStrings(expression).match(/(?<![\w.])[A-Za-z_]\w*\b(?!\s*=[^=])/g) ?? [];
  return [...new Set(names)].filter((name) => !KNOWN_NAMES.has(name));
}

/**
 * The last function's name, and its parameters that have no default.
 * @param {string} code
 */
function signatureOf(code) {
  const [, name = "", list = ""] =
    [...code.matchAll(/^def (\w+)\s*\(([^]*?)\)\s*(?:->[^:]*)?:/gm)].at(-1) ?? [];
  const parameters = withoutStrings(list)
    .replace(/\[[^\]]*\]|\([^)]*\)/g, "")
    .split(",");
  return {
    name,
    inputs: parameters.flatMap((text) =>
      text.includes("=") ? [] : (text.match(/^\s*(\w+)/)?.slice(1) ?? []),
    ),
  };
}

/**
 * A first definition for typed code, with shapes that the user is then asked to check.
 * @param {string} reference @param {boolean} hasGpu @param {string} [modelName] @returns {Draft}
 */
export function draftFromCode(reference, hasGpu, modelName = "model") {
  const form = formOf(reference);
  if (form === "model") return draftOf({ name: modelName, kind: "model", reference });
  const { name, inputs } =
    form === "function" ? signatureOf(reference) : { name: "fused_operator", inputs: freeNames(reference) };
  const [, left, right] =
    reference.match(/(\w+)\s*@\s*(\w+)\b(?!\.)/) ??
    reference.match(/\b(?:matmul|mm)\((\w+),\s*(\w+)\)/) ??
    [];
  const isProduct = inputs.includes(left) && inputs.includes(right) && left !== right;
  /** @param {string} input */
  const shapeOf = (input) => {
    if (isProduct && (input === left || input === right))
      return input === left ? ["rows", "depth"] : ["depth", "columns"];
    return /^(bias|weight|gamma|beta|scale)$/.test(input) ? ["columns"] : ["rows", "columns"];
  };
  const [rows, columns] = hasGpu ? [4096, 4096] : [64, 256];
  return draftOf({
    name,
    reference,
    kind: isProduct ? "matmul" : /sum|mean|max|norm|var\b/.test(reference) ? "reduction" : "elementwise",
    inputs: inputs.map((input) => ({ name: input, shape: shapeOf(input) })),
    scenarios: { sizes: [{ rows, columns, depth: columns }], dtypes: ["float32"] },
  });
}
