"""Degenerate images, markup in file names and EXIF data, through the pages and the commands."""

import base64
import html
import io
import json
import re

import numpy as np
import pytest
from PIL import ExifTags, Image

from dynalens.app.state.session_state import SESSION_STATE_KEY, NamedFile
from dynalens.app.widgets import chart
from dynalens.app.widgets.chart import to_json_plotly
from dynalens.app.widgets.image_selector import SELECTED_IMAGES
from tests.support.app_test import create_app_test

MARKUP_NAME = "<u>*a*%{x}.png"
IMAGES = {
    "one pixel": Image.new("RGB", (1, 1), "red"),
    "black": Image.new("RGB", (50, 50)),
    "panorama": Image.radial_gradient("L").resize((6000, 40)),
}


def encode_png(image, **options):
    image.save(buffer := io.BytesIO(), "PNG", **options)
    return buffer.getvalue()


def parse_finite_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def render_and_check_page(image, page, query):
    """Assert that all chart data is finite and that `MARKUP_NAME` is escaped. Return the page's HTML."""
    app, figures = create_app_test(page, {name: [text] for name, text in query.items()}), []
    app.session_state[SELECTED_IMAGES.key] = []
    app.session_state[SESSION_STATE_KEY].images.pending_file = NamedFile(MARKUP_NAME, encode_png(image))
    with pytest.MonkeyPatch.context() as patch:
        encode = to_json_plotly  # which would write NaN as null
        patch.setattr(chart, "to_json_plotly", lambda spec: figures.append(spec) or encode(spec))
        app.run()
    assert [element.value for element in (*app.exception, *app.error, *app.warning)] == []
    for line in (line for figure in figures for line in figure["data"]):
        x, y, z = (np.asarray(line.get(axis, [])) for axis in "xyz")
        if x.dtype.kind == "f" and x.shape == y.shape:  # NaN separates the segments of one trace
            x, y = x[~np.isnan(x)], y[~np.isnan(x)]
        assert all(np.isfinite(values).all() for values in (x, y, z) if values.dtype.kind == "f")
        assert MARKUP_NAME[:3] not in str(line)
    markup = "".join(element.proto.body for element in app.get("html"))
    markdown = "".join(element.value for element in (*app.markdown, *app.caption, *app.info))
    assert MARKUP_NAME[:3] not in markup + markdown
    assert app.session_state[SELECTED_IMAGES.key] == [MARKUP_NAME]
    assert "<img" in markup or figures
    return markup


@pytest.mark.parametrize(
    ("image_name", "pages"),
    [
        ("black", {"": {"network": "dyrelu_c"}, "feature-maps": {"network": "frn_tlu"}}),
        ("panorama", {"attention": {}, "sweep": {"network": "dyrelu_a"}}),
    ],
)
def test_pages_render_an_edge_case_image_with_markup_in_its_name(image_name, pages):
    assert html.escape(MARKUP_NAME) in "".join(
        render_and_check_page(IMAGES[image_name], page, query) for page, query in pages.items()
    )


@pytest.mark.parametrize(
    ("image_name", "model"), [("one pixel", "dyrelu_c"), ("panorama", "sk"), ("black", "frn_tlu")]
)
def test_commands_print_finite_json(run_cli, tmp_path, image_name, model):
    for name in IMAGES:
        (tmp_path / name).write_bytes(encode_png(IMAGES[name]))
    exit_code, output = run_cli("inspect", tmp_path / image_name, "--model", model, "--json")
    assert (exit_code, len(parse_finite_json(output)["predictions"])) == (0, 5)
    exit_code, output = run_cli("analyse", tmp_path, "--model", model, "--json")
    assert (exit_code, parse_finite_json(output)["images"]) == (0, 3)


def test_exports_contain_no_exif_and_escape_the_name(run_cli, tmp_path, cat_image):
    exif, secret = Image.Exif(), b"Where I live"
    exif[ExifTags.Base.ImageDescription] = secret.decode()
    (image_path := tmp_path / "<u>.png").write_bytes(encode_png(cat_image, exif=exif))
    assert secret in image_path.read_bytes()
    assert run_cli("inspect", image_path, "--html", tmp_path / "a.html", "--npz", tmp_path / "a.npz")[0] == 0
    report = (tmp_path / "a.html").read_text("utf-8")
    assert "<u>.png" not in report
    assert "&lt;u&gt;.png" in report
    embedded_images = [
        base64.b64decode(encoded) for encoded in re.findall(r'src="data:image/png;base64,([^"]+)', report)
    ]
    assert embedded_images
    arrays = [array.tobytes() for array in np.load(tmp_path / "a.npz").values()]
    assert not any(secret in data for data in (report.encode(), *embedded_images, *arrays))
