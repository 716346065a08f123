// One model: what each level becomes, and how ponder knows.

import { api, path } from "../base/api.js";
import { facts, h } from "../base/dom.js";
import { capital, counted, day, dollars, whole } from "../base/format.js";
import { badge, meter } from "../parts/level.js";
import { accepted } from "../parts/model-picker.js";
import { sentFields } from "../parts/receipt.js";
import { section } from "../shell/frame.js";
import { go } from "../shell/places.js";

const SOURCES = {
  "models.dev": "The catalog's row for this model, from models.dev",
  rules: "ponder's rules for this provider and family",
  server: "What the model's own server reports",
  engine: "What the engine reports",
  refusals: "What the provider has refused",
  probe: "What ponder probe saw",
  config: "The config file",
};
const VERDICTS = {
  reaches: "The level reaches the model",
  no_effect: "The level has no effect",
  inconclusive: "Inconclusive",
};

export async function modelDetail(id, me, onChange) {
  const model = await api.get(`models/detail?${new URLSearchParams({ model: id })}`);
  const chat = async () => go("chat", (await api.post("sessions", { model: model.id })).id);
  const { price } = model;
  return [
    h("div.between", h("h2.title", model.id), h("button.button", { onclick: chat }, "Chat with it")),
    h(
      "div.card",
      facts([
        ["Accepts", accepted(model)],
        ["Alias", model.alias],
        ["Dialect", model.dialect],
        ["Context", model.context && `${whole(model.context)} tokens`],
        ["Longest reply", model.max_tokens && `${whole(model.max_tokens)} tokens`],
        ["Price", price && `${dollars(price.input)} in, ${dollars(price.output)} out, for a million tokens`],
      ]),
    ),
    section("What each level becomes", "Before any ceiling.", h("div.card", outcomes(model.levels))),
    section(
      "Where this came from",
      model.sources.length > 1 && "The first outranks the others.",
      h("div.card.rows", sources(model)),
    ),
    model.lessons.length > 0 &&
      section(
        "Learned from refusals",
        "ponder repairs these before it sends.",
        h(
          "div.card.rows",
          model.lessons.map((each) => lesson(each, me, onChange)),
        ),
      ),
    section("Measured", null, h("div.card.rows", measured(model))),
  ];
}

function outcomes(levels) {
  const row = ({ effort, accepted: taken, applied, status, sent, notes }) => {
    const gets =
      status === "dormant" ? "dormant" : `${applied ?? "nothing"}${status === "unverified" ? " (unverified)" : ""}`;
    return h(
      taken ? "tr" : "tr.refused",
      h("th", { scope: "row" }, h("span.named", meter(effort), effort)),
      h("td", badge(applied === effort || status === "dormant" ? gets : `→${gets}`, status)),
      h(
        "td",
        sentFields(sent),
        notes.map((note) => h("small", capital(note.text))),
      ),
    );
  };
  const head = h(
    "tr",
    ["You ask for", "It gets", "Sent as"].map((name) => h("th", { scope: "col" }, name)),
  );
  return h("table.outcomes", h("thead", head), h("tbody", levels.map(row)));
}

function sources({ sources: names, effortUnknown }) {
  const unknown =
    "Its levels are unknown. A level that you set goes out unverified, and is repaired if the provider refuses it.";
  return [
    names.toReversed().map((name) => h("p", SOURCES[name] ?? name)),
    (effortUnknown || !names.length) && h("p.muted", unknown),
  ];
}

function lesson({ id, cause, path: field, word, supported, said, expires }, me, onChange) {
  const forget = () => api.delete(path`lessons/${id}`).then(onChange);
  const refused = [field, word].filter(Boolean).join(": ") || cause.replaceAll("_", " ");
  return h(
    "div.between",
    h(
      "div.lines",
      h("p", "Refused ", h("code", refused), supported?.length ? `. It takes ${supported.join(", ")}.` : "."),
      said && h("small", `"${said}"`),
      h("small", `Remembered until ${day(expires)}`),
    ),
    me.admin && h("button.button", { onclick: forget }, "Forget"),
  );
}

function measured({ id, finding, tuned }) {
  const found = (title, ...details) => h("div.lines", h("strong", title), h("small", details.join(" · ")));
  const notYet = (title, command, purpose) => h("div.lines", h("p", title), h("small", h("code", command), purpose));
  return [
    finding
      ? found(VERDICTS[finding.verdict], capital(finding.summary), day(finding.created))
      : notYet("Not probed", `ponder probe ${id}`, " shows whether a level reaches it."),
    tuned
      ? found(`Auto starts at ${tuned.level}`, `Tuned on ${counted(tuned.cases, "case")}`, day(tuned.created))
      : notYet("Not tuned", `ponder tune ${id} CASES`, " finds the cheapest level that is good enough."),
  ];
}
