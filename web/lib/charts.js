import { h } from "./dom.js";

/** @typedef {Record<"text" | "line" | "first" | "second" | "third", string>} Colours */

/** @returns {Colours} */
function themeColours() {
  const style = getComputedStyle(document.documentElement);
  const [text, line, first, second, third] = ["muted", "line", "series-1", "series-2", "series-3"].map(
    (name) => style.getPropertyValue(`--${name}`).trim(),
  );
  return { text, line, first, second, third };
}

/**
 * A Chart.js chart that follows the colour scheme. Its figures must also stand in a table beside it.
 * @param {string} label
 * @param {number} height
 * @param {(colours: Colours) => any} describe Its configuration.
 * @returns {HTMLElement}
 */
function chart(label, height, describe) {
  const canvas = h("canvas", { role: "img", "aria-label": label });
  const host = h("div.chart", {}, canvas);
  host.style.height = `${height}px`;
  import("/app/libraries/chart.js").then(() => {
    const Chart = Reflect.get(globalThis, "Chart");
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    const draw = () => {
      const colours = themeColours();
      Chart.getChart(canvas)?.destroy();
      Object.assign(Chart.defaults, {
        color: colours.text,
        borderColor: colours.line,
        animation: false,
        maintainAspectRatio: false,
      });
      Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
      Object.assign(Chart.defaults.plugins.legend, { position: "bottom" });
      Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 10, boxHeight: 10 });
      new Chart(canvas, describe(colours));
    };
    new ResizeObserver(() => {
      if (host.isConnected && !Chart.getChart(canvas)) {
        scheme.addEventListener("change", draw);
        draw();
      } else if (!host.isConnected) {
        scheme.removeEventListener("change", draw);
        Chart.getChart(canvas)?.destroy();
      }
    }).observe(host);
  });
  return host;
}

/**
 * Draws a dashed line across the bars.
 * @param {number} value @param {string} colour
 */
const markAt = (value, colour) => ({
  id: "mark",
  afterDatasetsDraw(/** @type {any} */ { ctx, chartArea, scales }) {
    const x = scales.x.getPixelForValue(value);
    ctx.save();
    ctx.strokeStyle = colour;
    ctx.setLineDash([4, 4]);
    ctx.stroke(new Path2D(`M${x} ${chartArea.top}V${chartArea.bottom}`));
    ctx.restore();
  },
});

/**
 * @param {string} label
 * @param {string[]} names
 * @param {{name: string, values: (number | null)[]}[]} series
 * @param {(value: number) => string} format @param {number} [mark] A value to draw a line at.
 * @returns {HTMLElement}
 */
export function barChart(label, names, series, format, mark) {
  const isNarrow = innerWidth < 640,
    lines = isNarrow ? Math.max(...names.map((name) => name.split(", ").length)) : 1;
  return chart(label, 70 + names.length * (16 + 15 * Math.max(lines, series.length)), (colours) => ({
    type: "bar",
    data: {
      labels: names,
      datasets: series.map(({ name, values }, at) => ({
        label: name,
        data: values,
        borderRadius: 3,
        maxBarThickness: 14,
        backgroundColor: [colours.first, colours.second, colours.third][at % 3],
      })),
    },
    plugins: mark === undefined ? [] : [markAt(mark, colours.text)],
    options: {
      indexAxis: "y",
      scales: {
        x: {
          suggestedMax: mark && 1.1 * mark,
          ticks: { callback: format, maxTicksLimit: 8, maxRotation: 0 },
        },
        y: {
          grid: { display: false },
          ticks: {
            autoSkip: false,
            callback: (/** @type {number} */ at) =>
              isNarrow ? names[at].split(", ").map((part) => part.slice(-18)) : names[at].slice(-60),
          },
        },
      },
      plugins: {
        legend: { display: series.length > 1 },
        tooltip: {
          callbacks: { label: (/** @type {any} */ item) => `${item.dataset.label}: ${format(item.raw)}` },
        },
      },
    },
  }));
}

/**
 * Each candidate's time in the order tried, under a line for the best so far.
 * @param {{candidate: string, time_us?: number}[]} trials @param {(value: number) => string} format
 * @returns {HTMLElement}
 */
export function searchChart(trials, format) {
  const timed = trials.flatMap(({ candidate, time_us }, at) =>
    time_us == null ? [] : [{ x: at + 1, y: time_us, candidate }],
  );
  let best = Infinity;
  const bests = timed.map((point) => ({ ...point, y: (best = Math.min(best, point.y)) }));
  return chart("The time of each candidate, in the order tried", 220, (colours) => ({
    type: "scatter",
    data: {
      datasets: [
        { label: "Candidate", data: timed, backgroundColor: colours.second, pointRadius: 4 },
        {
          label: "Best so far",
          data: bests,
          showLine: true,
          stepped: true,
          pointRadius: 0,
          pointHitRadius: 0,
          borderWidth: 2,
          borderColor: colours.first,
          backgroundColor: colours.first,
        },
      ],
    },
    options: {
      scales: {
        x: { ticks: { precision: 0 }, grid: { display: false } },
        y: { beginAtZero: true, ticks: { callback: format, maxTicksLimit: 5 } },
      },
      plugins: {
        tooltip: {
          callbacks: { label: (/** @type {any} */ item) => `${item.raw.candidate}: ${format(item.raw.y)}` },
        },
      },
    },
  }));
}
