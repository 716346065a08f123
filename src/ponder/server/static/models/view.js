// The models that can be called, beside what is known of one.

import { api } from "../base/api.js";
import { fill, h } from "../base/dom.js";
import { whole } from "../base/format.js";
import { accepted, matching, ownFirst } from "../parts/model-picker.js";
import { emptyState, pageHead, whenStale } from "../shell/frame.js";
import { entry, Split } from "../shell/split.js";
import { modelDetail } from "./detail.js";

const MOST_SHOWN = 150;

export async function modelsView({ main, id, me, signal }) {
  const list = h("div");
  const search = h("input.input", {
    type: "search",
    placeholder: "Search, or type provider/model",
    "aria-label": "Search models",
    oninput: draw,
  });
  const split = new Split("models", "Models", h("div.finder", search), list);
  let models = [];
  const shown = () => id || models[0]?.id;

  function draw() {
    const query = search.value.trim();
    const found = matching(models, query);
    const unlisted = /^\S+\/\S+$/.test(query) && !found.some((model) => model.id === query);
    const row = (model) =>
      entry(
        "models",
        model.id,
        shown(),
        h("span.between", h("strong.cut", model.id.slice(model.provider.length + 1)), h("small", model.alias)),
        h("small.cut", accepted(model)),
      );
    fill(
      list,
      [...Map.groupBy(found.slice(0, MOST_SHOWN), (model) => model.provider)].map(([provider, own]) => [
        h("h2", provider),
        own.map(row),
      ]),
      unlisted && entry("models", query, shown(), h("strong.cut", query), h("small", "Not listed. Look it up")),
      found.length > MOST_SHOWN && h("p.muted", `${whole(found.length - MOST_SHOWN)} more. Type to narrow them down.`),
      !found.length &&
        !unlisted &&
        h("p.muted", models.length ? "No model has that in its name." : "No provider lists a model."),
    );
  }

  async function load() {
    models = ownFirst((await api.get("models/candidates")).models);
    draw();
  }

  function move(to) {
    id = to;
    draw();
    return split.open(id, async () => (shown() ? modelDetail(shown(), me, refresh) : noModels()));
  }

  const refresh = () => load().then(() => move(id));
  fill(main, pageHead("Models"), h("p.empty.patient", "Asking the providers…"));
  await refresh();
  if (signal.aborted) return;
  fill(main, pageHead("Models"), split.element);
  whenStale(load, signal);
  return move;
}

function noModels() {
  const key = h("code", "ANTHROPIC_API_KEY");
  return emptyState(
    "No models yet",
    h(
      "p",
      "Start the server with a provider's key, such as ",
      key,
      ", run Ollama, or add ",
      h("code", "providers"),
      " to the config file.",
    ),
  );
}
