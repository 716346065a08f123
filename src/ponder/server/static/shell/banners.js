// Says when the server is away, or has trouble with its config file or its database.

import { api } from "../base/api.js";
import { connection, isAway } from "../base/connection.js";
import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { whenStale } from "./frame.js";

const EVERY = 15_000;

/** Returns a function that starts the regular checks, which need a key. */
export function watchServer() {
  let faults = [];
  let drawn;

  function draw() {
    const lines = isAway() ? ["Cannot reach the server. Your draft is kept, and this page will catch up."] : faults;
    // A screen reader would say the same lines again.
    if (drawn === (drawn = lines.join())) return;
    fill(
      document.getElementById("banners"),
      lines.map((line) => h(isAway() ? "p.banner.away" : "p.banner", icon("warning"), h("span", line))),
    );
  }

  async function check() {
    const info = await api.get("system/info").catch(() => ({}));
    faults = [
      info.config_error && `The last good config stays in force. ${info.config_error}`,
      info.database_error,
    ].filter(Boolean);
    draw();
  }

  connection.addEventListener("away", draw);
  connection.addEventListener("back", draw);
  return () => {
    check();
    whenStale(check);
    setInterval(() => document.hidden || isAway() || check(), EVERY);
  };
}
