// Drives the player of charts/animation.py in the browser, with no request to the server.
// Streamlit's sanitizer drops a script that contains anything resembling an HTML tag, so this file has none.
(() => {
  if (window.dynalensAnimationPlayer) return;
  window.dynalensAnimationPlayer = true;

  const STEP_INTERVAL_MS = 250;

  function getAnimationOptions(chart) {
    // Plotly updates scatter traces in place, but must redraw other trace types.
    const redraw = chart.data.some(trace => trace.meta?.step !== undefined && trace.type !== 'scatter');
    return {mode: 'immediate', frame: {duration: 0, redraw}, transition: {duration: 0}};
  }

  function showCurrentStep() {
    const slider = document.querySelector('.dl-player input');
    if (!slider) return;
    const step = slider.valueAsNumber;
    for (const element of document.querySelectorAll('[data-step]')) {
      element.hidden = Number(element.dataset.step) !== step;
    }
    slider.ariaValueText = document.querySelector(`.dl-player [data-step="${step}"]`).textContent;
    for (const chart of document.querySelectorAll('.js-plotly-plot')) {
      if (chart.frames && chart.data?.some(trace => (trace.meta?.step ?? step) !== step)) {
        // The promise rejects if a later step interrupts this one.
        Plotly.animate(chart, chart.frames[step], getAnimationOptions(chart)).catch(() => {});
      }
    }
  }

  function setPlaying(button, isPlaying) {
    button.ariaPressed = isPlaying;
    button.textContent = isPlaying ? 'Pause' : 'Play';
  }

  // Runs while paused too, to synchronize charts that a Streamlit rerun has reset to their initial step.
  setInterval(() => {
    const playingSlider = document.querySelector('.dl-player [aria-pressed=true] ~ input');
    if (playingSlider) playingSlider.value = (playingSlider.valueAsNumber + 1) % (Number(playingSlider.max) + 1);
    showCurrentStep();
  }, STEP_INTERVAL_MS);

  document.addEventListener('input', ({target}) => {
    if (!target.matches('.dl-player input')) return;
    setPlaying(target.parentElement.querySelector('button'), false);
    showCurrentStep();
  });

  document.addEventListener('click', ({target}) => {
    if (target.matches('.dl-player button')) setPlaying(target, target.ariaPressed !== 'true');
  });
})();
