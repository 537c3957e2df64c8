"""Thirty browser tabs on one server for five minutes, each with its own images, model and intervention.

What each tab showed is checked afterwards, against a forward pass in this process.

Real clients have their own processors. Here the browsers share the server's, and use ten times its CPU time.
So the first client has a dedicated Chromium, and the one that the others share runs at the lowest priority.
"""

import argparse
import asyncio
import base64
import os
import random
import re
import time
from functools import cache
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
from playwright.async_api import async_playwright
from scipy.special import softmax

from benchmarks.browser import PAINT_TIMER_SCRIPT
from benchmarks.inputs import make_phone_jpeg
from dynalens.backend import SetLines, load_model, open_photo, trace
from dynalens.backend.instrumentation.layer_records import DyReLURecord
from dynalens.backend.samples import samples
from tests.support.server import CHROMIUM_OPTIONS, DYNALENS_EXECUTABLE, IS_IDLE_SCRIPT, run_server

DEDICATED_THINK_SECONDS = 2
IMAGES_PER_CLIENT = 2
MODEL_NAMES = "dyrelu_b", "dyrelu_a", "dyrelu_c"
SLIDERS = {
    "Dynamic curves": "curves__layer",
    "Intervene": "intervene__look",
    "Feature maps": "feature_maps__layer",
}
READ_VIEW_SCRIPT = """() => ({
    image: document.querySelector('.dl-card img').src,
    top: document.querySelector('.dl-card li').innerText,
    lines: [...document.querySelectorAll('.dl-table tbody tr:first-child td')]
        .slice(0, 4).map(td => +td.innerText),
    after: document.querySelector('[data-chart=prediction_shifts] .js-plotly-plot')?.data[1].x[0],
    problems: [...document.querySelectorAll('[data-testid=stAlert], [data-testid=stException]')]
        .map(e => e.innerText),
})"""


class Client:
    def __init__(self, index, think_seconds):
        self.think_seconds, self.random = think_seconds, random.Random(index)
        self.model_name, self.slope = MODEL_NAMES[index % 3], round(0.8 + 0.01 * (index % 40), 2)
        seeds = range(IMAGES_PER_CLIENT * index, IMAGES_PER_CLIENT * (index + 1))
        self.images = [make_phone_jpeg(seed, seed % len(samples()), 3 * seed) for seed in seeds]
        self.upload_count, self.title = 0, "Intervene"
        self.steps, self.views, self.errors = [], [], []

    async def connect(self, browser, url):
        self.page = page = await browser.new_page(viewport={"width": 1360, "height": 700})
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: self.errors.append(error.message))
        await page.goto(f"{url}/intervene?network={self.model_name}&change=hand&a1={self.slope:g}")
        await self.wait_until_idle()
        await page.evaluate(PAINT_TIMER_SCRIPT)
        await self.upload_image()

    async def run_actions(self, seconds):
        end, page = time.monotonic() + seconds, self.page
        await asyncio.sleep(self.think_seconds * self.random.random())
        while time.monotonic() < end:
            upload_weight = self.upload_count < IMAGES_PER_CLIENT
            await self.random.choices(
                [self.step_layer, self.switch_page, self.upload_image], [16, 3, upload_weight]
            )[0]()
            self.views.append((self.upload_count - 1, page.url, await page.evaluate(READ_VIEW_SCRIPT)))
            await asyncio.sleep(self.think_seconds * self.random.uniform(0.5, 1.5))

    async def wait_until_idle(self):
        await self.page.wait_for_function(IS_IDLE_SCRIPT, polling=200)

    async def upload_image(self):
        """All clients' files have the same name."""
        image = {"name": "image.jpg", "mimeType": "image/jpeg", "buffer": self.images[self.upload_count]}
        await self.page.locator(".st-key-uploads input").set_input_files(image)
        self.upload_count += 1
        name = "image.jpg" if self.upload_count == 1 else f"image.jpg ({self.upload_count})"
        await self.page.locator(".dl-card b").first.filter(has_text=name).wait_for()
        await self.wait_until_idle()

    async def step_layer(self):
        slider = self.page.locator(f".st-key-{SLIDERS[self.title]} input[type=range]")
        await slider.press("ArrowLeft" if await slider.input_value() != "1" else "End")
        await self.page.wait_for_function("window.painted > window.started", polling=200)
        await self.wait_until_idle()
        self.steps.append(await self.page.evaluate("window.painted - window.started"))

    async def switch_page(self):
        self.title = self.random.choice([title for title in SLIDERS if title != self.title])
        await self.page.get_by_role("link", name=self.title).click()
        await self.page.wait_for_function("title => document.title.startsWith(title)", arg=self.title)
        await self.wait_until_idle()

    def find_incorrect_views(self, load_cached_model):
        @cache
        def compute_expected_trace(image, model_name, slope=None):
            interventions = [SetLines((slope, 0), (0, 0))] if slope else []
            return trace(load_cached_model(model_name), open_photo(self.images[image]), interventions)

        for image, url, view in self.views:
            query = {name: values[0] for name, values in parse_qs(urlsplit(url).query).items()}
            is_intervene_page = "/intervene" in url
            model_name = self.model_name if is_intervene_page else query["network"]
            expected = compute_expected_trace(image, model_name)
            displayed_image = open_photo(base64.b64decode(view["image"].partition(",")[2]))
            is_correct = (
                np.array_equal(displayed_image, expected.picture)
                and expected.predictions[0].label in view["top"]
            )
            if is_intervene_page:
                probabilities = softmax(compute_expected_trace(image, model_name, self.slope).logits)
                is_correct &= np.isclose(
                    view["after"], probabilities[expected.predictions[0].index], atol=1e-3
                )
            elif "/feature-maps" not in url:
                layer = expected.filter_layers(DyReLURecord)[int(query["layer"]) - 1]
                is_correct &= np.allclose(
                    view["lines"],
                    np.hstack(layer.broadcast_coefficients())[int(query["channel"])],
                    atol=1e-3,
                )
            if not is_correct:
                yield url


def read_server_megabytes():
    """The resident memory of the server process."""
    for child in Path(f"/proc/{os.getpid()}/task/{os.getpid()}/children").read_text().split():
        if b"serve" in Path(f"/proc/{child}/cmdline").read_bytes().split(b"\0"):
            return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{child}/status").read_text())[1]) // 1024


async def run_clients(clients, url, seconds):
    """The duration is counted from when all clients have connected."""
    async with async_playwright() as playwright:
        dedicated_browser, shared_browser = [
            await playwright.chromium.launch(**CHROMIUM_OPTIONS) for _ in range(2)
        ]
        for client in clients:
            await client.connect(dedicated_browser if client is clients[0] else shared_browser, url)
        processes = await (await shared_browser.new_browser_cdp_session()).send("SystemInfo.getProcessInfo")
        os.setpriority(os.PRIO_PGRP, os.getpgid(processes["processInfo"][0]["id"]), 19)
        visits = asyncio.gather(*(client.run_actions(seconds) for client in clients))
        memory = []
        while (await asyncio.wait([visits], timeout=1))[1]:
            memory.append(read_server_megabytes())
        await visits
        return memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=30)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--thinking", type=float, default=15, help="Mean seconds between two actions.")
    options = parser.parse_args()
    think_times = [DEDICATED_THINK_SECONDS] + [options.thinking] * (options.visitors - 1)
    clients = [Client(index, think_seconds) for index, think_seconds in enumerate(think_times)]
    with run_server((DYNALENS_EXECUTABLE, "serve", "--shared", "--port")) as url:
        memory = asyncio.run(run_clients(clients, url, options.seconds))
    load_cached_model = cache(load_model)
    views = [view for client in clients for *_, view in client.views]
    errors = [error for client in clients for error in client.errors] + [
        problem for view in views for problem in view["problems"]
    ]
    incorrect_urls = [url for client in clients for url in client.find_incorrect_views(load_cached_model)]
    print(f"{len(clients)} clients, {len(views)} actions, each followed by a check of the view")
    for title, group in ("Dedicated browser", clients[:1]), ("Shared browser", clients[1:]):
        steps = np.array([step for client in group for step in client.steps])
        median, p95, longest = np.percentile(steps, [50, 95, 100])
        print(
            f"  {title}: {len(steps)} layer steps, {np.mean(steps <= 1000):.1%} within a second; "
            f"median {median:.0f} ms, 95% {p95:.0f}, longest {longest:.0f}"
        )
    print(f"  Server memory each minute, MB: {memory[::60]}; last {memory[-1]}, most {max(memory)}")
    print(f"  Errors: {len(errors)} {set(errors) or ''}")
    print(f"  Incorrect views: {len(incorrect_urls)} {incorrect_urls[:3] or ''}")
    raise SystemExit(bool(errors or incorrect_urls))


if __name__ == "__main__":
    main()
