// A menu beside the control that opened it; on a phone, a sheet from below.

import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { show } from "./dialog.js";

const GAP = 6;
const MARGIN = 12;

export function openMenu(anchor, label, { head, items, foot }) {
  // A menu that waits for the server can be asked for twice.
  document.querySelector("dialog.menu")?.close();
  const list = h("div.menu-items", { role: "menu", "aria-label": label }, items);
  const sheet = h("div.sheet", head && h("div.menu-head", head), list, foot && h("div.menu-foot", foot));
  const menu = show(h("dialog.menu", { "aria-label": label, onkeydown: move }, sheet));
  place(menu, anchor.getBoundingClientRect());
  (menu.querySelector("input") ?? list.querySelector('[role=menuitemradio][aria-checked="true"]'))?.focus();
  return menu;
}

/** A disabled item can still take the focus, so that a screen reader says why it is disabled. */
export function item({ label, about, lead, aside, checked, role, enabled = true, value, tone, act }) {
  const choose = (event) => {
    if (!enabled) return;
    event.currentTarget.closest("dialog").close();
    return act();
  };
  role ??= checked === undefined ? "menuitem" : "menuitemradio";
  return h(
    "button.menu-item",
    {
      role,
      "aria-checked": checked,
      "aria-disabled": !enabled,
      "data-value": value,
      "data-tone": tone,
      onclick: choose,
    },
    lead,
    h("span.menu-words", h("span", label), about && h("small", about)),
    aside && h("small.aside", aside),
    checked !== undefined && icon("check"),
  );
}

export const separator = () => h("hr");

function place(menu, box) {
  const below = innerHeight - box.bottom - GAP - MARGIN;
  const above = box.top - GAP - MARGIN;
  const goesUp = menu.offsetHeight > below && above > below;
  const left = box.left + menu.offsetWidth > innerWidth - MARGIN ? box.right - menu.offsetWidth : box.left;
  const [top, bottom] = goesUp ? ["auto", `${innerHeight - box.top + GAP}px`] : [`${box.bottom + GAP}px`, "auto"];
  menu.style.setProperty("--inset", `${top} auto ${bottom} ${Math.max(MARGIN, left)}px`);
  menu.style.setProperty("--room", `${goesUp ? above : below}px`);
}

function move(event) {
  const items = [...event.currentTarget.querySelectorAll(".menu-item")];
  const at = items.indexOf(document.activeElement);
  const ends = at < 0 ? {} : { Home: 0, End: -1 };
  const to = { ArrowDown: (at + 1) % items.length, ArrowUp: Math.max(at, 0) - 1, ...ends }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  items.at(to)?.focus();
}
