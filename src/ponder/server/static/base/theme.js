// Light, dark, or as the system has it. Loaded before the first paint.

import { browser } from "./remembered.js";

export const theme = () => document.documentElement.dataset.theme;

export function setTheme(name) {
  browser.set("theme", name);
  document.documentElement.dataset.theme = name;
}

document.documentElement.dataset.theme = browser.get("theme") ?? "system";
