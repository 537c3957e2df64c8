"""Paths of the bundled weights, sample images, precomputed results and logo."""

from pathlib import Path

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
SAMPLES_DIRECTORY = Path(__file__).parent / "samples"
DATASET_STATISTICS_DIRECTORY = Path(__file__).parent / "dataset_statistics"
LAB_RESULTS_DIRECTORY = Path(__file__).parent / "labs"
LOGO_PATH = Path(__file__).parent / "logo.svg"
ICON_PATH = Path(__file__).parent / "icon.svg"
EXAMPLE_COMPARISON_PATH = Path(__file__).parent / "example_comparison.json"
