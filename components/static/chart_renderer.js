// Renders the figures that `render_chart` embeds in the page, and updates a changed figure in place.
// `st.plotly_chart` would recreate it. A Streamlit component would load Apache Arrow, whose use of
// Symbol.isConcatSpreadable disables V8's fast path for arrays, and slows Plotly by two thirds.
(() => {
  if (window.dynalensCharts) return;
  const chartsByKey = window.dynalensCharts = new Map();
  const PLOTLY_CONFIG = {displayModeBar: false, doubleClick: false};
  const OFFSCREEN_DELAY_MS = 50;  // lets the charts in the viewport render first

  // Streamlit's module script is in static/js, so its URL locates the app's root behind any proxy prefix.
  const plotlyUrl = new URL('../../PLOTLY_FILE', document.querySelector('script[type=module]').src);
  const plotlyLoaded = new Promise(resolve => document.head.append(
    Object.assign(document.createElement('script'), {src: plotlyUrl, onload: resolve})));

  const resizeObserver = new ResizeObserver(entries => entries.forEach(({target: chart}) => {
    if (chart.clientWidth && Math.abs(chart.clientWidth - chart._fullLayout.width) > 1) Plotly.Plots.resize(chart);
  }));

  // Sends `value` to Python through the chart's hidden text input. The timestamp makes a repeated click a change.
  function sendClick(chart, value) {
    const input = document.querySelector(`.st-key-click_${chart.key} input`);
    if (!input || !Number.isInteger(value)) return;
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value').set.call(input, `${value} ${Date.now()}`);
    input.dispatchEvent(new Event('input', {bubbles: true}));
  }

  async function renderChart(chart, json) {
    Object.assign(chart, {json, ariaBusy: true});
    await plotlyLoaded;
    const {top, bottom} = chart.getBoundingClientRect();
    if (0 > bottom || top > innerHeight) await new Promise(resolve => setTimeout(resolve, OFFSCREEN_DELAY_MS));
    if (chart.json !== json || !chart.isConnected) return;
    const {data, layout, frames} = JSON.parse(json);
    const isFirstRender = !chart.data;
    chart.frames = frames;
    await Plotly.react(chart, data, layout, PLOTLY_CONFIG);
    if (isFirstRender) {
      chart.on('plotly_click', ({points}) => sendClick(chart, points[0].customdata));
      resizeObserver.observe(chart);
    }
    chart.ariaBusy = chart.json !== json;
  }

  function syncCharts() {
    const placeholders = document.querySelectorAll('[data-chart] > .dl-plot:not(:has(> div))');
    for (const placeholder of placeholders) {
      const key = placeholder.parentElement.dataset.chart;
      const json = placeholder.textContent;
      // Only a detached element is reused: while Streamlit moves a chart, the stale copy is still on the page.
      let chart = chartsByKey.get(key);
      if (!chart || chart.isConnected) {
        chart = Object.assign(document.createElement('div'), {key});
        chartsByKey.set(key, chart);
      }
      placeholder.replaceChildren(chart);
      if (chart.json !== json) renderChart(chart, json);
    }
    for (const [key, chart] of chartsByKey) {
      if (!chart.isConnected) {
        chartsByKey.delete(key);
        resizeObserver.unobserve(chart);
      }
    }
  }

  new MutationObserver(mutations => {
    if (mutations.some(({target}) => !target.closest?.('.dl-plot'))) syncCharts();
  }).observe(document.body, {subtree: true, childList: true});
  syncCharts();
})();
