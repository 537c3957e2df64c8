"""The wheel, installed where neither the clone nor its editable install can supply a missing file."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest

from dynalens.backend import trace
from tests.support.browser_actions import expect_heading, get_chart_traces
from tests.support.server import run_server, wait_until_idle

ROOT = Path(__file__).parents[2]
CAT_PATH = ROOT / "tests" / "data" / "cat.png"
PACKAGES = "app", "assets", "backend", "components"
PIP_COMMAND = sys.executable, "-m", "pip"


def run_command(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def tracked_files():
    return [name for name in run_command("git", "ls-files", cwd=ROOT).splitlines() if (ROOT / name).exists()]


@pytest.fixture(scope="module")
def wheel(tracked_files, tmp_path_factory):
    """Built from a copy, since setuptools would pack what an earlier build left in the clone."""
    source_directory = tmp_path_factory.mktemp("source")
    for name in tracked_files:
        (source_directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source_directory / name)
    run_command(
        *PIP_COMMAND, "wheel", "--no-deps", "--no-index", "--no-build-isolation", ".", cwd=source_directory
    )
    [wheel_path] = source_directory.glob("*.whl")
    return wheel_path


@pytest.fixture(scope="module")
def installed_command(wheel, tmp_path_factory):
    """The `dynalens` command of a new environment, which reuses this one's dependencies."""
    environment = tmp_path_factory.mktemp("environment")
    venv.create(environment, symlinks=True)
    run_command(
        *PIP_COMMAND,
        "--python",
        environment,
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        wheel,
        cwd=environment,
    )
    # Python does not read the .pth files of a directory added this way, so the editable install stays out.
    [site_packages] = environment.glob("lib/python*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    package_path = run_command(
        environment / "bin/python", "-c", "import dynalens; print(*dynalens.__path__)", cwd=environment
    )
    assert Path(package_path.strip()) == site_packages / "dynalens"
    return environment / "bin/dynalens"


def test_wheel_contains_every_source_file(wheel, tracked_files):
    with ZipFile(wheel) as archive:
        packed_files = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed_files == {f"dynalens/{name}" for name in tracked_files if Path(name).parts[0] in PACKAGES}


def test_installed_command_inspects_an_image(installed_command, get_model, tmp_path):
    result = json.loads(
        run_command(installed_command, "inspect", CAT_PATH, "--json", "--device", "cpu", cwd=tmp_path)
    )
    expected = trace(get_model("dyrelu_b"), CAT_PATH).predictions
    assert {
        prediction["label"]: prediction["probability"] for prediction in result["predictions"]
    } == pytest.approx({prediction.label: prediction.probability for prediction in expected}, abs=1e-4)


def test_installed_app_renders_a_chart(installed_command, browser, tmp_path):
    with run_server((installed_command, "serve", "--port"), tmp_path) as url, browser.new_page() as page:
        page.goto(f"{url}/?layer=3&channel=5")
        wait_until_idle(page)
        expect_heading(page, "Channel 5 of layer 3")
        assert any(line.get("meta") == "curve" for line in get_chart_traces(page, "channel_detail"))
