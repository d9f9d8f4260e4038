function sortBy(heading) {
  const headings = [...heading.parentElement.cells];
  const column = headings.slice(0, heading.cellIndex).reduce((sum, cell) => sum + cell.colSpan, 0);
  const order = { ascending: "descending", descending: "ascending" }[heading.ariaSort] ?? heading.dataset.first;
  const sign = order === "ascending" ? 1 : -1;
  const compare = heading.matches(".number") ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows].sort((...pair) => {
    const [a, b] = pair.map((row) => row.cells[column].dataset.value);
    // What is unknown goes last, whichever the order.
    return a === undefined || b === undefined ? (a === undefined) - (b === undefined) : sign * compare(a, b);
  });
  body.append(...rows);
  for (const cell of headings) cell.ariaSort = cell === heading ? order : null;
}

for (const heading of document.querySelectorAll(".sortable th[data-first]")) {
  heading.addEventListener("click", () => sortBy(heading));
}
