// The server's effort picker, as a menu.

import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { meter } from "./level.js";
import { item, openMenu } from "./menu.js";

/** `selected` and `inherit` replace what the server says of a stored layer, for a pick that is not stored. */
export function pickEffort(anchor, picker, { title, act, selected, inherit, foot }) {
  const options = picker.options.map((option) => (option.value === "inherit" ? { ...option, ...inherit } : option));
  const items = options.map(({ value, label, about, enabled, reason, becomes, ...option }) =>
    item({
      value,
      label,
      enabled,
      about: reason && reason !== picker.note ? reason : about,
      lead: meter(value),
      aside: enabled && becomes && becomes !== value && `→ ${becomes}`,
      checked: selected === undefined ? option.selected : value === selected,
      act: () => act(value),
    }),
  );
  const head = [h("h2", title), picker.note && h("p.menu-note", picker.note)];
  openMenu(anchor, title, { head, items, foot });
}

/** A button that shows what a layer holds, and opens its picker. */
export function effortSelect(routing, title, act) {
  const { value, label } = routing.picker.options.find((option) => option.selected);
  const attributes = {
    "aria-haspopup": "menu",
    "aria-label": `${title}: ${label}`,
    "data-key": `effort:${routing.scope}:${routing.id}`,
    disabled: !routing.writable,
    onclick: (event) => pickEffort(event.currentTarget, routing.picker, { title, act }),
  };
  const shown = value === "inherit" ? routing.picker.default?.effort : value;
  return h("button.select", attributes, meter(shown), h("span.cut", label), icon("chevron"));
}
