// A choice of one among a few, as radio buttons in a row.

import { h } from "../base/dom.js";

/** `options` are pairs of a value and its label. */
export function segments(name, options, selected, act) {
  const segment = ([value, label]) =>
    h("label", h("input", { type: "radio", name, checked: value === selected, onchange: () => act(value) }), label);
  return h("div.segments", { role: "radiogroup", "aria-label": name }, options.map(segment));
}
