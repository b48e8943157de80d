import { request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { attempt, field, notice } from "../lib/widgets.js";

/** @param {boolean} linkFailed @param {() => Promise<void>} onSignedIn @returns {HTMLElement} */
export default function signIn(linkFailed, onSignedIn) {
  document.title = "Sign in · Fusewright";
  const token = h("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
    autofocus: true,
    placeholder: "fw_…",
  });
  const button = h("button.primary", {}, "Sign in");
  const faults = h(
    "div",
    {},
    linkFailed &&
      notice(
        "warn",
        "That link has been used or has expired. Sign in with a token, or start the router again for a new link.",
      ),
  );
  const submit = async () => {
    if (/[^ -~]/.test(token.value.trim()))
      throw new Error("That is not a token: it holds characters that no token has.");
    await request("POST", "session", undefined, { Authorization: `Bearer ${token.value.trim()}` });
    await onSignedIn();
  };
  return h(
    "form.card.sign-in",
    {
      onsubmit(/** @type {Event} */ event) {
        event.preventDefault();
        attempt(button, faults, submit);
      },
    },
    h("img", { src: "/app/icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", {}, "Sign in"),
    h("p.muted", {}, "Turn PyTorch into a fast kernel, and see the proof that it is right."),
    field("Token", token, [
      "Or open the link that ",
      h("code", {}, "fusewright serve"),
      " printed. An admin makes tokens with ",
      h("code", {}, "fusewright tokens"),
      ".",
    ]),
    faults,
    button,
  );
}
