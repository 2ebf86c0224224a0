// The board is one stop for Tab, and the arrow keys move within it.
import { $, $$ } from "./dom.js";

let current;

// Only the current card's buttons take Tab. Until someone moves, that is the most urgent.
export function holdTabStop() {
  const focused = document.activeElement.closest(".card");
  if (focused) current = focused;
  const stop = current?.isConnected ? current : $("#board .card");
  for (const button of $$("#board .card button")) {
    const index = stop.contains(button) ? 0 : -1;
    if (button.tabIndex !== index) button.tabIndex = index;
  }
}

// In a grid, up and down keep to the column.
function neighbour(cards, index, step) {
  const here = cards[index].getBoundingClientRect();
  const ahead = step > 0 ? cards.slice(index + 1) : cards.slice(0, index).reverse();
  const box = (card) => card.getBoundingClientRect();
  const next = ahead.find(
    (card) => box(card).top !== here.top || card.parentNode !== cards[index].parentNode,
  );
  const row = ahead.filter((card) => card.parentNode === next?.parentNode && box(card).top === box(next).top);
  return row.find((card) => box(card).left === here.left) ?? next;
}

const MOVES = {
  ArrowDown: (cards, index) => neighbour(cards, index, 1),
  ArrowUp: (cards, index) => neighbour(cards, index, -1),
  ArrowRight: (cards, index) => cards[index + 1],
  ArrowLeft: (cards, index) => cards[index - 1],
  Home: (cards) => cards[0],
  End: (cards) => cards.at(-1),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey || $("dialog")) return;
  const [cards, card] = [$$("#board .card"), target.closest(".card")];
  let next;
  if (key === "/" && target !== $("#search")) next = $("#search");
  else if (card && key in MOVES) next = MOVES[key](cards, cards.indexOf(card))?.firstElementChild;
  else if (key === "ArrowDown" && target.matches("body, #board, #search")) next = cards[0]?.firstElementChild;
  if (!next) return;
  event.preventDefault();
  next.focus();
});
$("#board").addEventListener("focusin", holdTabStop);
