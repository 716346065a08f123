// The controls of one layer: its effort, model and budget, with what is in force and what that shadows.

import { api } from "../base/api.js";
import { announce, fill, h } from "../base/dom.js";
import { whole } from "../base/format.js";
import { icon } from "../base/icons.js";
import { effortSelect } from "./effort-picker.js";
import { badge, sourceName } from "./level.js";
import { pickModel } from "./model-picker.js";
import { toast } from "./toast.js";

export class Layer {
  element = h("div.layer");
  #address;
  #name;
  #onChange;
  #drawn;

  constructor(address, name, onChange = () => {}) {
    this.#address = address;
    this.#name = name;
    this.#onChange = onChange;
  }

  show(routing) {
    // Drawing the same again would wipe a budget that is being typed.
    if (this.#drawn === (this.#drawn = JSON.stringify(routing))) return this;
    const isSet = routing.effort || routing.model || routing.budget;
    const field = (label, control) => h("div.field", h("span", { "aria-hidden": true }, label), control);
    const clear = () => {
      // The button goes with what it clears.
      this.element.querySelector(".select").focus();
      return this.#write(api.delete);
    };
    const reset = h("button.link", { onclick: clear }, "Reset to Default");
    fill(
      this.element,
      h(
        "div.layer-fields",
        field(
          "Effort",
          effortSelect(routing, `Effort for ${this.#name}`, (effort) => this.#write(api.put, { effort })),
        ),
        // A gateway's client names its own model.
        routing.kind !== "gateway" && field("Model", this.#model(routing)),
        field("Budget, in tokens", this.#budget(routing)),
      ),
      h("div.layer-standing", standing(routing), isSet && routing.writable && reset),
    );
    return this;
  }

  #model(routing) {
    const label = routing.model ?? ["Default", routing.standing.model].filter(Boolean).join(" · ");
    const attributes = {
      "aria-haspopup": "menu",
      "aria-label": `Model for ${this.#name}: ${label}`,
      "data-key": `model:${this.#address}`,
      disabled: !routing.writable,
      onclick: (event) => pickModel(event.currentTarget, routing, (model) => this.#write(api.put, { model })),
    };
    return h("button.select", attributes, h("span.cut", label), icon("chevron"));
  }

  #budget(routing) {
    const write = ({ target }) => {
      const typed = target.value.replace(/[\s,_]/g, "");
      if (/^\d*$/.test(typed)) return this.#write(api.put, { budget: typed ? Number(typed) : "inherit" });
      toast(
        `"${target.value}" is not a budget. Give a whole number of tokens, such as 4096, or leave it empty.`,
        "bad",
      );
    };
    return h("input.input", {
      inputmode: "numeric",
      value: routing.budget,
      placeholder: routing.standing.budget ? `Default · ${whole(routing.standing.budget)}` : "No limit",
      "aria-label": `Budget for ${this.#name}`,
      "data-key": `budget:${this.#address}`,
      disabled: !routing.writable,
      onchange: write,
    });
  }

  async #write(send, change) {
    this.show(await send(this.#address, change));
    announce("Saved");
    await this.#onChange();
  }
}

function standing({ standing: found, scope }) {
  if (!found.effort)
    return h(
      "p",
      `Nothing is set: a client's request goes as it came${scope === "session" ? "" : ", and chats use Auto"}.`,
    );
  const setter = ({ source, stored }) =>
    sourceName(source) + (!stored && ["agent", "user", "host"].includes(source) ? " in the config file" : "");
  const shadows = found.shadows.map((claim) => `${claim.effort} from ${setter(claim)}`);
  const level = found.state === "dormant" ? found.badge : found.level;
  return h(
    "p",
    badge(level, found.state),
    ` from ${setter(found)}`,
    found.model && `, on ${found.model}`,
    shadows.length ? `. Overrides ${shadows.join(", and ")}.` : ".",
    found.model && found.notes.map((note) => h("small.layer-note", note.text)),
  );
}
