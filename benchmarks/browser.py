"""In Chromium, from the input event to the last painted change, against plain Streamlit."""

import sys
from pathlib import Path

from benchmarks.inputs import make_phone_jpeg
from dynalens.backend.models.profiling import Timing
from tests.support.server import launch_chromium, run_server, wait_until_idle

STEP_COUNT = 14
UPLOAD_COUNT = 7
BASELINE_COMMAND = (
    sys.executable,
    "-m",
    "streamlit",
    "run",
    str(Path(__file__).with_name("baseline_app.py")),
)
BASELINE_OPTIONS = ("--server.address=127.0.0.1", "--browser.gatherUsageStats=false", "--server.port")
TUNED_ENVIRONMENT = {"STREAMLIT_RUNNER_POST_SCRIPT_GC": "false", "STREAMLIT_SERVER_FILE_WATCHER_TYPE": "none"}

# The timeout after an animation frame fires once that frame has been painted.
PAINT_TIMER_SCRIPT = """() => {
    for (const type of ['keydown', 'click', 'change'])
        document.addEventListener(type, event => {
            if (type != 'change' || event.target.type == 'file') window.started = event.timeStamp;
        }, true);
    const selector = '.js-plotly-plot, .stHtml';
    const changed = change => [change.target.closest?.(selector), ...[...change.addedNodes].flatMap(
        node => node.matches?.(selector) ? [node] : [...node.querySelectorAll?.(selector) ?? []])];
    const inView = ({top, bottom}) => bottom > 0 && top < innerHeight;
    new MutationObserver(changes => {
        const parts = [...new Set(changes.flatMap(changed))].filter(Boolean);
        if (parts.length) requestAnimationFrame(() => setTimeout(() => {
            window.painted = performance.now();
            if (parts.some(part => inView(part.getBoundingClientRect())))
                window.viewportPainted = window.painted;
        }));
    }).observe(document.body, {subtree: true, childList: true, attributeFilter: ['d', 'transform']});
}"""


def read_paint_times(page):
    """Milliseconds from the input event until the window has been painted, and until the whole page has."""
    page.wait_for_function("window.painted > window.started")
    wait_until_idle(page)
    return page.evaluate("[window.viewportPainted - window.started, window.painted - window.started]")


def format_timings(samples):
    return "".join(f"{Timing.from_samples(list(times))!s:30}" for times in zip(*samples, strict=True))


def open_timed_page(browser, url, on_frame=lambda frame: None):
    page = browser.new_page(viewport={"width": 1360, "height": 850})
    page.on("websocket", lambda socket: socket.on("framereceived", on_frame))
    page.goto(url)
    wait_until_idle(page)
    page.evaluate(PAINT_TIMER_SCRIPT)
    return page


def find_slider(page):
    """The player, or else the page's first slider."""
    player = page.locator(".dl-player input")
    return player if player.count() else page.get_by_role("slider").first


def step_slider(page, round_index):
    find_slider(page).press("ArrowLeft")


def upload_image(page, round_index):
    payload = {
        "name": f"{round_index}.jpg",
        "mimeType": "image/jpeg",
        "buffer": make_phone_jpeg(seed=round_index),
    }
    page.locator("input[type=file]").set_input_files(payload)


def time_interleaved(pages, action, round_count, prepare=lambda page: None):
    times = {name: [] for name in pages}
    for round_index in range(round_count + 1):
        for name, page in pages.items():
            prepare(page)
            action(page, round_index)
            times[name].append(read_paint_times(page))
    for name, samples in times.items():
        print(f"  {name:40}{format_timings(samples[1:])}")


def select_last_layer(page):
    find_slider(page).press("End")
    wait_until_idle(page)
    return page


def reload_page(page):
    page.reload()
    wait_until_idle(page)
    page.evaluate(PAINT_TIMER_SCRIPT)


def main():
    command = BASELINE_COMMAND + BASELINE_OPTIONS
    with (
        run_server() as dynalens_url,
        run_server(command) as baseline_url,
        run_server(command, **TUNED_ENVIRONMENT) as tuned_url,
        launch_chromium() as browser,
    ):
        urls = {
            "Dynamic curves": dynalens_url,
            "Kernel attention": f"{dynalens_url}/attention",
            "Feature maps": f"{dynalens_url}/feature-maps",
            "Compare": f"{dynalens_url}/compare",
            "Sweep: scrubbing": f"{dynalens_url}/sweep",
            "Intervene: freezing another layer": f"{dynalens_url}/intervene?scope=layer",
            "Many photos": f"{dynalens_url}/many-photos",
            "Dead ReLUs: scrubbing the training": f"{dynalens_url}/dead-relus",
            "Build a DY-ReLU: scrubbing boundaries": f"{dynalens_url}/build-dyrelu?part=boundaries",
            "Build a DY-ReLU: moving a line": f"{dynalens_url}/build-dyrelu",
            "Plain Streamlit": baseline_url,
            "Plain Streamlit, our server settings": tuned_url,
            "Floor: one three-point chart": f"{tuned_url}/?floor",
        }
        pages = {name: select_last_layer(open_timed_page(browser, url)) for name, url in urls.items()}
        print("A step of a slider, until the window is painted and until the whole page is")
        time_interleaved(pages, step_slider, STEP_COUNT)
        print("Upload of a 12-megapixel JPEG")
        time_interleaved(
            {name: pages[name] for name in ("Dynamic curves", "Plain Streamlit")},
            upload_image,
            UPLOAD_COUNT,
            reload_page,
        )


if __name__ == "__main__":
    main()
