import "/app/libraries/codemirror.js";
import "/app/libraries/python.js";
import "/app/libraries/clike.js";
import "/app/libraries/multiplex.js";
import { fill, h } from "./dom.js";

const CodeMirror = Reflect.get(globalThis, "CodeMirror");

// A generated module holds CUDA and CPU kernels in a string, which is shown as the code that it is.
CodeMirror.defineMode("module", (/** @type {any} */ config) =>
  CodeMirror.multiplexingMode(CodeMirror.getMode(config, "python"), {
    open: 'KERNELS = r"""',
    close: '"""',
    mode: CodeMirror.getMode(config, "text/x-c++src"),
    delimStyle: "string",
  }),
);

/** @param {string} file */
function modeOf(file) {
  if (file.endsWith(".py")) return "module";
  return /\.(c|cc|cpp|cuh?|h|hpp|hip|cl|metal)$/.test(file) ? "text/x-c++src" : null;
}

/**
 * Highlighted code. With `onChange` it can be edited; Tab still leaves it, and Ctrl+] indents.
 * @param {string} text
 * @param {{label: string, file?: string, firstLine?: number, startAt?: RegExp, onChange?: (text: string) => void}} options
 * @returns {HTMLElement}
 */
export function codeView(text, { label, file = ".py", firstLine = 1, startAt, onChange }) {
  const host = h(onChange ? "div.code.editable" : "div.code");
  const editor = CodeMirror(host, {
    value: text,
    mode: modeOf(file),
    theme: "fusewright",
    lineNumbers: true,
    firstLineNumber: firstLine,
    indentUnit: 4,
    readOnly: !onChange,
    cursorBlinkRate: onChange ? 530 : -1,
    screenReaderLabel: label,
    extraKeys: { Tab: false, "Shift-Tab": false },
  });
  editor.on("changes", () => onChange?.(editor.getValue()));
  // It can measure itself only once it is in the page.
  let width = 0;
  new ResizeObserver(() => {
    const line = width === 0 && startAt ? text.split("\n").findIndex((each) => startAt.test(each)) : -1;
    if (width !== host.clientWidth) {
      requestAnimationFrame(() => {
        editor.refresh();
        if (line < 0) return;
        editor.getStateAfter(line, true); // Otherwise it guesses whether that line is inside a string.
        editor.setCursor(line, 0, { scroll: false });
        editor.scrollTo(0, editor.heightAtLine(Math.max(0, line - 3), "local"));
      });
    }
    width = host.clientWidth;
  }).observe(host);
  return host;
}

/** @param {string} text */
async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Plain HTTP beyond loopback has no clipboard object.
  document.addEventListener(
    "copy",
    (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    },
    { once: true },
  );
  if (!document.execCommand("copy")) throw new Error("the browser refused");
}

/** @param {() => string} text @returns {HTMLElement} */
export function copyButton(text) {
  const button = h(
    "button.small",
    {
      type: "button",
      "aria-live": "polite",
      async onclick() {
        fill(
          button,
          await copyText(text()).then(
            () => "Copied",
            () => "Not copied",
          ),
        );
        setTimeout(() => fill(button, "Copy"), 2000);
      },
    },
    "Copy",
  );
  return button;
}
