// Reads a wear as people type it. A comma is a decimal mark in every locale.
const TYPED = /^(\d+[.,]?\d*|[.,]\d+)\s*(mm|[uμ]m)?$/;
const LEAST_UM = 5; // less is finer than a shop measures, and is a usual wear in millimetres
const MOST_UM = 100_000;

const inMicrons = (mm) => Number((mm * 1000).toPrecision(12));

// Null if it is no wear. `ifMm` is what it would be if millimetres were meant, where that is likely.
export function readWear(text) {
  const [, digits, unit] = text.normalize("NFKC").trim().toLowerCase().match(TYPED) ?? [];
  const typed = Number(digits?.replace(",", "."));
  const um = unit === "mm" ? inMicrons(typed) : typed;
  if (!(um <= MOST_UM)) return null;
  return { um, ifMm: !unit && um > 0 && um < LEAST_UM ? inMicrons(um) : null };
}
