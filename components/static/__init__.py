"""The stylesheets and scripts of the app and its reports, as inline HTML elements."""

from pathlib import Path

from plotly.offline import get_plotlyjs_version

_STATIC_DIRECTORY = Path(__file__).parent
_STYLESHEET_PATHS = (
    _STATIC_DIRECTORY / "style.css",
    *sorted(_STATIC_DIRECTORY.parent.glob("labs/*/style.css")),
)


def _render_script(*filenames: str) -> str:
    source = "".join((_STATIC_DIRECTORY / filename).read_text(encoding="utf-8") for filename in filenames)
    return f"<script>{source}</script>"


PLOTLY_FILE = f"plotly-{get_plotlyjs_version()}.js"
STYLE = f"<style>{''.join(path.read_text(encoding='utf-8') for path in _STYLESHEET_PATHS)}</style>"
SCRIPT = _render_script("chart_export.js", "animation_player.js")  # for the app and the reports
CHART_SCRIPT = _render_script("chart_renderer.js").replace("PLOTLY_FILE", PLOTLY_FILE)  # for the app only
