"""Every page and a report, on a phone: in light and dark, and by keyboard."""

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from dynalens.components.reports.trace import render_trace_report
from tests.support.browser_actions import read_csv_rows
from tests.support.server import wait_until_idle

PHONE_VIEWPORT = {"width": 390, "height": 844}
# The elements that Dynalens renders or restyles. The rest are Streamlit's.
DYNALENS_ELEMENTS = ".stHtml, .stMarkdown, .stButtonGroup, [data-tag], [data-testid=stSliderThumbValue]"

# Charts are excluded: each is one labeled image, and axe is slow on its thousands of SVG nodes.
SERIOUS_VIOLATIONS_SCRIPT = """async ([include, runOnly]) => {
    const options = {resultTypes: ['violations'], ...runOnly && {runOnly}};
    const {violations} = await axe.run({include, exclude: '.js-plotly-plot'}, options);
    return violations.filter(({impact}) => ['serious', 'critical'].includes(impact))
        .flatMap(({id, nodes}) => nodes.map(({html}) => `${id}: ${html.slice(0, 120)}`));
}"""
# Finds horizontal overflow of the page, a formula or a chart. Only tables may scroll horizontally.
OVERFLOW_SCRIPT = """() => [...document.querySelectorAll('html, .stMain, .katex-display, [role=img]')]
    .filter(element => element.scrollWidth > element.clientWidth + 1)
    .map(element => element.ariaLabel ?? element.className)"""


def list_violations(page, selector, root_selector):
    violations = [f"too wide: {violation}" for violation in page.evaluate(OVERFLOW_SCRIPT)]
    for scheme, rules in ("dark", ["color-contrast", "link-in-text-block"]), ("light", None):
        page.emulate_media(color_scheme=scheme)
        if root_selector:
            expect(page.locator(root_selector)).to_have_css("color-scheme", scheme)
        violations += [
            f"{scheme}: {violation}"
            for violation in page.evaluate(SERIOUS_VIOLATIONS_SCRIPT, [selector, rules])
        ]
    return violations


def test_pages_are_accessible_on_a_phone_in_light_and_dark(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.evaluate(AXE_SCRIPT)
    page.add_style_tag(content="* { transition: none !important }")  # or axe reads mid-transition colors
    links = page.get_by_test_id("stSidebarNavLink")
    expect(links).to_have_count(17)
    violations_by_page = {}
    for link in links.all():
        title = link.text_content()
        link.dispatch_event("click")  # the menu is collapsed
        expect(page).to_have_title(f"{title} · Dynalens")
        wait_until_idle(page)
        violations_by_page[title] = list_violations(page, DYNALENS_ELEMENTS, ".stApp")
    assert {title: violations for title, violations in violations_by_page.items() if violations} == {}


def test_report_is_accessible_on_a_phone_and_by_keyboard(browser, get_trace):
    with browser.new_page(offline=True, viewport=PHONE_VIEWPORT) as page:
        page.set_content(
            render_trace_report(get_trace("dyrelu_b"), "A_long_name_with_no_spaces" * 2, "DY-ReLU-B")
        )
        expect(page.locator(".plot-container")).to_have_count(6)
        page.evaluate(AXE_SCRIPT)
        assert list_violations(page, "html", None) == []
        for _ in ("SVG", "PNG", "CSV"):
            page.keyboard.press("Tab")
        expect(page.locator(":focus")).to_have_css("outline-style", "solid")
        with page.expect_download() as download_info:
            page.keyboard.press("Enter")
        assert len(read_csv_rows(download_info.value.path())) == 34  # the dynamic layers
