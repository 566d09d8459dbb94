const PAPER = 660; // pixels between the margins of A4 and of US Letter
const naturally = new Intl.Collator("en", { numeric: true }).compare;

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const byName = (a, b) => sign * naturally(a, b);
  const byNumber = (a, b) => isNaN(a || NaN) - isNaN(b || NaN) || sign * (a - b); // blanks go last
  const compare = heading.classList.contains("text") ? byName : byNumber;
  const rows = [...body.rows].map((row) => [row.cells[heading.cellIndex].textContent.trim(), row]);
  rows.sort(([a], [b]) => compare(a, b));
  body.replaceChildren();
  for (const [, row] of rows) body.append(row);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  heading.closest(".scroll").scrollTop = 0;
}

// Say what lies out of view, and keep the focus clear of the fixed row and column.
function watch(box) {
  const corner = box.querySelector("th");
  const measure = () => {
    const hints = [];
    if (box.scrollHeight > box.clientHeight + 1) hints.push(`↕ scroll for all ${box.querySelector("tbody").rows.length} rows`);
    if (box.scrollWidth > box.clientWidth + 1) hints.push(`↔ scroll for all ${corner.parentElement.cells.length} columns`);
    box.previousElementSibling.textContent = hints.join(", ");
    box.tabIndex = hints.length ? 0 : -1;
    box.style.scrollPadding = `${corner.offsetHeight}px 0 0 ${corner.offsetWidth + 4}px`;
  };
  new ResizeObserver(measure).observe(box);
  box.addEventListener("focusin", ({ target }) => {
    if (target !== box && target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

// Paper cannot scroll, so a wide table is printed in parts, each with the first column.
function printedParts(table) {
  const probe = document.body.appendChild(table.cloneNode(true));
  probe.className = "printed probe";
  const [first, ...widths] = [...probe.rows[0].cells].map((cell) => cell.offsetWidth);
  probe.remove();
  let part = 0, used = first;
  const partOf = widths.map((width) => {
    if (used > first && used + width > PAPER) [part, used] = [part + 1, first];
    used += width;
    return part;
  });
  return [...new Set(partOf)].map((own) => {
    const copy = table.cloneNode(true);
    copy.className = "printed";
    for (const row of copy.rows) [...row.cells].slice(1).forEach((cell, n) => partOf[n] === own || cell.remove());
    return copy;
  });
}

for (const button of document.querySelectorAll("th button")) {
  button.parentElement.addEventListener("click", () => sortBy(button.parentElement));
}
document.querySelectorAll(".scroll").forEach(watch);
const removeParts = () => document.querySelectorAll(".printed").forEach((part) => part.remove());
addEventListener("afterprint", removeParts);
addEventListener("beforeprint", () => {
  removeParts();
  for (const table of document.querySelectorAll("table")) table.parentElement.after(...printedParts(table));
});
