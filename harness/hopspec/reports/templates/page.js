const filters = document.getElementById("filters");

function applyFilters() {
  const chosen = new FormData(filters);
  const text = chosen.get("text").trim().toLowerCase();
  const client = chosen.get("client");
  const outcomes = chosen.getAll("outcome");
  for (const entry of document.querySelectorAll("[data-outcome]")) {
    entry.hidden = !(
      outcomes.includes(entry.dataset.outcome) &&
      (entry.dataset.text ?? entry.textContent).toLowerCase().includes(text) &&
      (entry.dataset.affects ?? "").includes(client ?? "")
    );
  }
  const shown = "[data-outcome]:not([hidden])";
  for (const group of document.querySelectorAll("section, .theme")) {
    group.hidden = !group.querySelector(shown);
    if (text && group.matches(".theme")) group.open = true;
  }
  document.getElementById("nothing").hidden = Boolean(document.querySelector(shown));
}

if (document.querySelector("[data-outcome]")) {
  filters.hidden = false;
  filters.addEventListener("input", applyFilters);
  filters.addEventListener("submit", (event) => event.preventDefault());
}

// The violation may be far down in its message.
for (const exchange of document.querySelectorAll(".exchange")) {
  exchange.addEventListener("toggle", () => {
    for (const sides of exchange.querySelectorAll(".sides")) {
      const spot = sides.querySelector(".focus") ?? sides.querySelector(".note") ?? sides.querySelector("mark");
      if (spot) sides.scrollTop += spot.getBoundingClientRect().top - sides.getBoundingClientRect().top - 120;
    }
  });
}
