/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

/**
 * Makes an element. Strings always become text, so nothing that a user or a job wrote can become markup.
 * @param {string} spec A tag and its classes: "p.muted".
 * @param {Record<string, any>} [attributes] Those that start with "on" are listeners.
 * @param {Children} children
 * @returns {any}
 */
export function h(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name !== "value" && value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, children);
  if (attributes.value != null) Object.assign(element, { value: attributes.value });
  return element;
}

/** @param {Element} element @param {Children} children */
export function fill(element, ...children) {
  /** @type {any[]} */
  const nested = children;
  element.replaceChildren(...nested.flat(Infinity).filter((child) => child || child === 0));
}

let lastId = 0;

/** @returns {string} */
export const uniqueId = () => `element-${++lastId}`;

/** @param {string} path */
export function navigate(path) {
  history.pushState(null, "", path);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @param {string} name @param {Blob | string} contents */
export function saveFile(name, contents) {
  const href = URL.createObjectURL(new Blob([contents], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Calls `work` at intervals while the page is in view, until `signal` aborts.
 * @param {number} seconds @param {AbortSignal} signal @param {() => Promise<unknown>} work
 */
export async function poll(seconds, signal, work) {
  while (true) {
    await new Promise((wake) => setTimeout(wake, 1000 * seconds));
    if (signal.aborted) return;
    if (!document.hidden) await work().catch(console.warn);
  }
}

/** What this browser keeps across reloads. Storage that is full or turned off only loses that. */
export const kept = {
  /** @param {string} key @returns {any} */
  get(key) {
    try {
      return JSON.parse(localStorage.getItem(`fusewright.1.${key}`) ?? "null");
    } catch {
      return null;
    }
  },
  /** @param {string} key @param {unknown} value Null forgets it. */
  set(key, value) {
    try {
      if (value === null) localStorage.removeItem(`fusewright.1.${key}`);
      else localStorage.setItem(`fusewright.1.${key}`, JSON.stringify(value));
    } catch (error) {
      console.warn(error);
    }
  },
  clear() {
    try {
      localStorage.clear();
    } catch (error) {
      console.warn(error);
    }
  },
};
