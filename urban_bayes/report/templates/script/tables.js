// Tables that sort, and that download as they stand.
// A column is [heading, row => what to show, row => what to sort by].
function fillTable(table, columns, rows, keyOf = (row) => row) {
  const lines = rows.map((row) => {
    const line = make("tr", ...columns.map(([, shown]) => make("td", shown(row))));
    line.dataset.key = keyOf(row);
    return { row, line };
  });
  const body = make("tbody", ...lines.map(({ line }) => line));
  const headings = columns.map(([heading, , by]) => {
    const cell = make("th", button(heading, () => {
      const sign = cell.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      const order = (one, other) => (typeof one === "string" ? one.localeCompare(other, "en", { numeric: true }) : one - other || 0);
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      body.replaceChildren(...lines.sort((one, other) => sign * order(by(one.row), by(other.row))).map(({ line }) => line));
    }));
    return cell;
  });
  table.replaceChildren(make("thead", make("tr", ...headings)), body);
}

function csvOf(table) {
  // Text that starts like a formula gets an apostrophe, so that a spreadsheet keeps it as text.
  const field = (text) => (/^-?\d+(\.\d+)?$/.test(text) ? text : `"${(/^[=+\-@\t\r]/.test(text) ? "'" : "") + text.replaceAll('"', '""')}"`);
  const line = (row) => [...row.cells].filter((cell) => !cell.classList.contains("picture")).map((cell) => field(cell.textContent.replace(/\s+/g, " ").trim()));
  return `\ufeff${[...table.rows].map((row) => line(row).join(",")).join("\r\n")}\r\n`;
}

function addDownloads() {
  document.querySelectorAll("table").forEach((table) => {
    const save = button("Download CSV", () => {
      const name = table.dataset.name ?? `${table.id} ${view.type.name}`;
      const link = Object.assign(make("a"), { download: `${name.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv` });
      link.href = URL.createObjectURL(new Blob([csvOf(table)], { type: "text/csv" }));
      link.click();
      URL.revokeObjectURL(link.href);
    });
    save.className = "download";
    table.parentElement.after(save);
  });
}
