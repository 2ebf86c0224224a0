// Finds tools by name. A word that is someone's whole name means that name: mill-1 is not mill-12.
import { toolName } from "./words.js";

const wordsOf = (text) =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .split(/[\s/]+/)
    .filter(Boolean);
const namesOf = (tool) => wordsOf(`${tool.machine} ${toolName(tool)} ${tool.tool.replace(/^\d+$/, "T$&")}`);

// Null if nothing is being looked for.
export function find(query, tools) {
  const words = wordsOf(query);
  if (!words.length) return null;
  const names = tools.map(namesOf);
  const known = new Set(names.flat());
  // A number is always whole, or T1 would find T12 wherever there is no T1.
  const holds = (name, word) =>
    name
      .split(word)
      .slice(1)
      .some((rest) => !(/\d$/.test(word) && /^\d/.test(rest)));
  const has = (own, word) => (known.has(word) ? own.includes(word) : own.some((name) => holds(name, word)));
  const found = tools.filter((_, index) => words.every((word) => has(names[index], word)));
  // With spaces in names, "Mill 1 Tool 2" and "Mill 2 Tool 1" have the same words.
  const inOrder = found.filter(
    (tool) => wordsOf(`${tool.machine} ${toolName(tool)}`).join() === words.join(),
  );
  return inOrder.length ? inOrder : found;
}
