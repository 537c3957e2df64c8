"""User actions in the browser, and functions that read the page."""

import csv
import re
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.support.server import wait_until_idle

expect.set_options(timeout=30_000)


def parse_query_params(url):
    return parse_qs(urlsplit(url).query)


def open_and_assert_params(open_tab, link):
    """The app writes the URL from its widgets, so an unchanged URL shows that each parameter was applied."""
    page = open_tab(f"/{link}")
    assert parse_query_params(page.url) == parse_query_params(link)
    return page


def upload_images(page, files):
    payloads = [{"name": name, "mimeType": "image/jpeg", "buffer": data} for name, data in files]
    page.locator(".st-key-uploads input").set_input_files(payloads)
    wait_until_idle(page)


def open_page(page, title):
    page.get_by_role("link", name=title).click()
    expect(page).to_have_title(f"{title} · Dynalens")
    wait_until_idle(page)


def select_option(page, label, option):
    combobox = page.get_by_role("combobox", name=re.compile(rf"\b{label}$"))
    combobox.scroll_into_view_if_needed()
    wait_until_idle(page)  # a scroll closes the list
    combobox.click()
    page.get_by_role("option", name=option, exact=True).click()
    wait_until_idle(page)


def expect_heading(page, heading):
    expect(page.get_by_role("heading", name=heading, exact=True)).to_be_visible()
    wait_until_idle(page)


def get_chart_traces(page, key):
    return page.locator(f"[data-chart={key}] .js-plotly-plot").evaluate("chart => chart.data")


def click_point(page, key, x, y):
    """Click with the mouse at the data coordinates (`x`, `y`)."""
    chart = page.locator(f"[data-chart={key}] .js-plotly-plot")
    chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    wait_until_idle(page)
    left, top = chart.evaluate(
        """(chart, [x, y]) => {
            const {xaxis, yaxis} = chart._fullLayout, box = chart.getBoundingClientRect();
            return [box.left + xaxis._offset + xaxis.l2p(x), box.top + yaxis._offset + yaxis.l2p(y)];
        }""",
        [x, y],
    )
    page.mouse.move(left, top)
    expect(chart.locator(".hovertext")).to_be_visible()
    page.mouse.click(left, top)


def click_radio(page, option):
    page.get_by_role("radio", name=option, exact=True).click()
    wait_until_idle(page)


def download_file(page, button):
    with page.expect_download() as download_info:
        button.click()
    return download_info.value.path()


def download_chart(page, key, file_format):
    """Return the path of the file that the chart's SVG, PNG or CSV button downloads."""
    chart = page.locator(f"[data-chart={key}]")
    return download_file(page, chart.locator(f"button[value={file_format}]"))


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
