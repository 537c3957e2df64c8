"""From `dynalens serve` to the first chart, then each page's first and second visit, and what it sends."""

import subprocess
import sys
from functools import partial

from benchmarks.browser import format_timings, open_timed_page, read_paint_times
from benchmarks.report import run_and_print_benchmark
from dynalens.app.labs import LABS
from tests.support.server import launch_chromium, run_server

LAB_TITLES = [lab.title for lab in LABS]
PAGES = (
    "Kernel attention",
    "Feature maps",
    "Compare",
    "Sweep",
    "Intervene",
    "Attribution",
    "Many photos",
    "Train",
)
ROUNDS = 3


def wait_for_first_chart(browser):
    with run_server() as url, browser.new_page() as page:
        page.goto(url)
        page.wait_for_selector(".main-svg", timeout=120_000)


def visit_pages(browser, titles):
    """Visit each page twice on a new server. Yield its title, the visit index, milliseconds and bytes."""
    sizes = []
    with run_server() as url, open_timed_page(browser, url, lambda frame: sizes.append(len(frame))) as page:
        for visit_index in 0, 1:
            for title in titles:
                if title in LAB_TITLES:
                    page.get_by_text("Learn", exact=True).first.click()
                sizes.clear()
                page.get_by_role("menuitem" if title in LAB_TITLES else "link", name=title).click()
                yield title, visit_index, read_paint_times(page), sum(sizes)


def main():
    titles = *PAGES, *LAB_TITLES
    with launch_chromium() as browser:
        imports = partial(subprocess.run, [sys.executable, "-c", "import torch, timm, streamlit"], check=True)
        jobs = {
            "dynalens serve, to the first chart": partial(wait_for_first_chart, browser),
            "The imports alone": imports,
        }
        run_and_print_benchmark("Starting", jobs, ROUNDS)
        visits = [visit for _ in range(ROUNDS) for visit in visit_pages(browser, titles)]
    print(f"{ROUNDS} new servers: first visit (window, whole page), second visit (likewise), most sent")
    for title in titles:
        first, second = (
            format_timings([visit[2] for visit in visits if visit[:2] == (title, visit_index)])
            for visit_index in (0, 1)
        )
        max_bytes = max(visit[3] for visit in visits if visit[0] == title)
        print(f"  {title:28}{first}{second}{max_bytes / 1000:.0f} kB")


if __name__ == "__main__":
    main()
