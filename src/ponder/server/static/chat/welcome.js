// What an empty chat shows: the levels that its model takes, or why there is no model.

import { fill, h } from "../base/dom.js";
import { LEVELS, meter } from "../parts/level.js";
import { pickModel } from "../parts/model-picker.js";

export function welcome(session) {
  const element = h("div.welcome");

  function choice({ value, label, selected }) {
    const onclick = () => session.route({ effort: selected ? "inherit" : value });
    return h("button.chip", { "aria-pressed": selected, "data-key": value, onclick }, meter(value), label);
  }

  function draw() {
    const { error, routing } = session.view.state;
    if (error) {
      const onclick = (event) => pickModel(event.currentTarget, routing, (model) => session.route({ model }));
      const pick = h("button.button.primary", { "aria-haspopup": "menu", onclick }, "Show the models");
      return fill(element, h("h2", "Choose a model to start"), h("p.muted", error), h("div.choices", pick));
    }
    const offered = routing.picker.options.filter(
      ({ value, enabled }) => enabled && ["auto", ...LEVELS].includes(value),
    );
    fill(
      element,
      h("img", { src: "static/icon.svg", alt: "", width: 44, height: 44 }),
      h("h2", offered.length ? "How hard should it think?" : "What is on your mind?"),
      h("p.muted", routing.picker.note ?? "Each reply shows the level that it got, who chose it and what it cost."),
      h("div.choices", offered.map(choice)),
    );
  }

  session.addEventListener("change", draw);
  draw();
  return element;
}
