// Offers the server's commands, and their arguments, as they are typed.

import { api } from "../base/api.js";
import { fill, h } from "../base/dom.js";

const TYPED = /^\/([\w-]*)(?: +([^\n]{0,200}))?$/;

export class Completion {
  element = h("div.completion", {
    id: "completion",
    role: "listbox",
    "aria-label": "Commands",
    hidden: true,
    tabindex: 0,
  });
  #input;
  #write;
  #commands = [];
  #offers = [];
  #at = -1;

  constructor(input, write) {
    this.#input = input;
    this.#write = write;
    input.setAttribute("aria-autocomplete", "list");
    input.setAttribute("aria-controls", this.element.id);
    input.addEventListener("blur", () => this.close());
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
    // A command can still be typed in full.
    api.get("commands").then(
      ({ commands }) => (this.#commands = commands),
      () => {},
    );
  }

  offer() {
    const typed = TYPED.exec(this.#input.value.slice(0, 300));
    if (typed || this.#offers.length) this.#show(typed ? offers(this.#commands, typed[1].toLowerCase(), typed[2]) : []);
  }

  close() {
    this.#show([]);
  }

  /** Whether the key was meant for the list. Enter is so only after an arrow, so that a typed command is sent. */
  takes(event) {
    const count = this.#offers.length;
    const accept = () => this.#write(this.#offers[Math.max(this.#at, 0)].text);
    const act = {
      ArrowDown: () => this.#show(this.#offers, (this.#at + 1) % count),
      ArrowUp: () => this.#show(this.#offers, (Math.max(this.#at, 0) + count - 1) % count),
      Escape: () => this.close(),
      Tab: !event.shiftKey && accept,
      Enter: this.#at >= 0 && accept,
    }[event.key];
    if (!count || !act) return false;
    event.preventDefault();
    act();
    return true;
  }

  #show(found, at = -1) {
    this.#offers = found;
    this.#at = at;
    const option = ({ text, label, about }, index) =>
      h(
        "div",
        { id: `offer-${index}`, role: "option", "aria-selected": index === at, onclick: () => this.#write(text) },
        h("code", label),
        about && h("small.cut", about),
      );
    this.element.hidden = !found.length;
    fill(this.element, found.map(option));
    if (at < 0) return this.#input.removeAttribute("aria-activedescendant");
    this.#input.setAttribute("aria-activedescendant", `offer-${at}`);
    this.element.children[at].scrollIntoView({ block: "nearest" });
  }
}

function offers(commands, word, argument) {
  const names = (command) => [command.name, ...command.aliases];
  if (argument === undefined) {
    const begun = commands.filter((command) => names(command).some((name) => name.startsWith(word)));
    return begun.map(({ name, usage, summary }) => ({ text: `/${name} `, label: usage, about: summary }));
  }
  const values = commands.find((command) => names(command).includes(word))?.arguments ?? [];
  const begun = values.filter((value) => value !== argument && value.toLowerCase().startsWith(argument.toLowerCase()));
  return begun.map((value) => ({ text: `/${word} ${value}`, label: value }));
}
