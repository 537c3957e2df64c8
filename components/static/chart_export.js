// Downloads a chart as SVG, PNG or CSV, in the app and in reports.
// Streamlit's sanitizer drops a script that contains anything resembling an HTML tag, so this file has none.
(() => {
  if (window.dynalensChartExport) return;
  window.dynalensChartExport = true;

  const OBJECT_URL_LIFETIME_MS = 60000;

  const stripMarkup = markup => new DOMParser().parseFromString(markup, 'text/html').body.textContent;

  // `meta.csv` overrides a trace's properties where the plotted coordinates are not the data.
  function getTraceRows(plottedTrace, layout) {
    const trace = {...plottedTrace, ...plottedTrace.meta?.csv};
    if (trace.meta === 'decoration') return [];
    const getAxisTitle = axis => {
      const axisSuffix = trace[`${axis}axis`]?.slice(1) ?? '';
      return layout[`${axis}axis${axisSuffix}`]?.title?.text || axis;
    };
    const [xTitle, yTitle, zTitle] = trace.titles ?? [getAxisTitle('x'), getAxisTitle('y')];
    const commonCells = {Series: trace.name, Step: trace.meta?.value};
    if (trace.z) {
      // `x` is nested in a ridgeline plot, where each row has its own bins.
      const getRowX = rowIndex => Array.isArray(trace.x?.[rowIndex]) ? trace.x[rowIndex] : trace.x;
      return trace.z.flatMap((row, rowIndex) => row.map((value, columnIndex) => ({
        ...commonCells,
        [yTitle]: trace.y?.[rowIndex] ?? rowIndex,
        [xTitle]: getRowX(rowIndex)?.[columnIndex] ?? columnIndex,
        [zTitle]: value,
      })));
    }
    const errorBars = trace.error_y;
    const getBandEdge = index => 2 * index >= trace.x.length ? 'lower' : 'upper';
    return trace.x.map((x, index) => ({
      ...commonCells,
      Edge: trace.fill === 'toself' ? getBandEdge(index) : undefined,
      [xTitle]: x,
      [yTitle]: trace.y[index],
      'Interval from': errorBars ? trace.y[index] - (errorBars.arrayminus ?? errorBars.array)[index] : undefined,
      'Interval to': errorBars ? trace.y[index] + errorBars.array[index] : undefined,
    }));
  }

  function formatCell(value) {
    if (typeof value !== 'string') return value ?? '';
    // The apostrophe stops a spreadsheet from evaluating the text as a formula.
    return `"${stripMarkup(value).replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  }

  function formatCsv(chart) {
    const staticTraces = chart.data.filter(trace => trace.meta?.step === undefined);
    const animatedTraces = (chart.frames ?? []).flatMap(
      frame => frame.data.map((update, index) => ({...chart.data[frame.traces[index]], ...update})));
    const rows = [...staticTraces, ...animatedTraces].flatMap(trace => getTraceRows(trace, chart.layout));
    const columns = [...new Set(rows.flatMap(row => Object.keys(row).filter(key => row[key] !== undefined)))];
    const table = [columns, ...rows.map(row => columns.map(column => row[column]))];
    return table.map(cells => cells.map(formatCell).join()).join('\r\n');
  }

  function downloadCsv(chart, fileStem) {
    const href = URL.createObjectURL(new Blob(['\ufeff', formatCsv(chart), '\r\n'], {type: 'text/csv'}));
    Object.assign(document.createElement('a'), {href, download: `${fileStem}.csv`}).click();
    setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
  }

  function downloadImage(chart, fileStem, format) {
    // A standalone image needs the background and the legend that the page otherwise provides.
    const layout = {
      ...chart.layout,
      showlegend: true,
      paper_bgcolor: 'white',
      font: {family: 'sans-serif'},
      margin: {...chart.layout.margin, autoexpand: true},
    };
    const size = {width: Math.max(chart.clientWidth, 560), height: Math.max(chart.clientHeight, 320) + 40};
    const data = chart.data.filter(trace => trace.meta !== 'decoration' || trace.type !== 'bar');
    Plotly.downloadImage({data, layout}, {format, filename: fileStem, scale: format === 'png' ? 2 : 1, ...size});
  }

  document.addEventListener('click', ({target}) => {
    if (!target.matches('.dl-download button')) return;
    const chart = target.closest('section').querySelector('.js-plotly-plot');
    const {fileStem} = target.parentElement.dataset;
    if (target.value === 'csv') downloadCsv(chart, fileStem);
    else downloadImage(chart, fileStem, target.value);
  });
})();
