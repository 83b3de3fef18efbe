// Formatting of numbers, times and durations.

export const formatInteger = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
export const formatCompact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const formatTimeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" }).format;

const formatThreeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
export const formatRate = (perSecond) =>
  perSecond < 10 ? String(Math.round(perSecond * 10) / 10) : formatInteger(perSecond);
export const formatLatency = (micros) =>
  micros < 1e6 ? `${formatThreeDigits(micros / 1e3)} ms` : `${formatThreeDigits(micros / 1e6)} s`;

// formatDuration rounds ms up to seconds and formats its two largest units.
export function formatDuration(ms) {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  const parts = [
    [Math.floor(seconds / 86400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "min"],
    [seconds % 60, "s"],
  ];
  const first = parts.findIndex(([n]) => n > 0);
  if (first < 0) return "0 s";
  return parts
    .slice(first, first + 2)
    .filter(([n]) => n > 0)
    .map((part) => part.join(" "))
    .join(" ");
}
