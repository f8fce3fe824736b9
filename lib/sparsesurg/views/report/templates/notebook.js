// A method's page: draw each chart as it comes into view, and fold or unfold all the code.
const config = JSON.parse(document.getElementById("config").textContent);

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      const { data, layout } = JSON.parse(target.dataset.figure);
      watcher.unobserve(target);
      Plotly.newPlot(target, data, layout, config);
    }
  },
  { rootMargin: "2000px" },
);
for (const holder of document.querySelectorAll("[data-figure]")) watcher.observe(holder);

document.getElementById("unfold").onchange = ({ target }) => {
  for (const code of document.querySelectorAll("details.code")) code.open = target.checked;
};
