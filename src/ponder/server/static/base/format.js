// Numbers and times as people read them.

const number = (options) => new Intl.NumberFormat("en", options).format;
const date = (options) => (seconds) => new Date(seconds * 1000).toLocaleString(undefined, options);

export const whole = number({ maximumFractionDigits: 0 });
export const compact = (count) => number({ notation: "compact", maximumFractionDigits: 1 })(count).replace("K", "k");
export const moment = date({ dateStyle: "medium", timeStyle: "medium" });
export const day = date({ dateStyle: "medium" });
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function dollars(amount) {
  const small = amount > 0 && amount < 0.1;
  return number({ style: "currency", currency: "USD", ...(small && { maximumSignificantDigits: 2 }) })(amount);
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  return seconds < 3600 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function bytes(size) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${whole(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

export function daysAgo(seconds) {
  const midnight = (time) => new Date(time).setHours(0, 0, 0, 0);
  return Math.round((midnight(Date.now()) - midnight(seconds * 1000)) / 86_400_000);
}

/** The time for today, and the date for any other day. */
export function when(seconds) {
  return date(daysAgo(seconds) > 0 ? { month: "short", day: "numeric" } : { timeStyle: "medium" })(seconds);
}

/** The model's own name, without its provider. */
export const shortModel = (id) => id.slice(id.indexOf("/") + 1);
