import colorsys

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from dynalens.backend import DynalensError, enlarge, open_photo, sweep, trace
from dynalens.backend.analysis.sweeps.perturbations import PERTURBATIONS
from dynalens.backend.analysis.sweeps.scale_experiment import ConfidenceInterval, ScaleExperimentResult
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.samples import samples

IMAGE_PATH = samples()[0].path
OTHER_IMAGE_PATH = samples()[1].path


@pytest.mark.parametrize("axis", PERTURBATIONS)
def test_step_matches_trace_of_its_image(axis, get_model, get_trace):
    result = sweep(get_model("dyrelu_b"), IMAGE_PATH, axis, other=OTHER_IMAGE_PATH)
    assert len({image.tobytes() for image in result.pictures}) == 16
    np.testing.assert_array_equal(result.pictures[result.neutral_step], get_trace("dyrelu_b").picture)
    expected = trace(get_model("dyrelu_b"), Image.fromarray(result.pictures[11]))
    np.testing.assert_allclose(result.logits[11], expected.logits, atol=1e-4)
    for layer in result.layers:
        np.testing.assert_allclose(layer.coefficients[11], expected[layer.name].coefficients, atol=1e-4)
    x, y = result.layers[20].compute_curves(7, (-3, 3))[11]
    np.testing.assert_allclose(y, expected.layers[20].curve(x)[7], atol=1e-3)


def test_sweep_runs_as_one_batch(get_model):
    batch_sizes = []
    with get_model("sk").register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0]))):
        sweep(get_model("sk"), IMAGE_PATH, "blur")
    assert batch_sizes == [16]


def test_perturbations_match_their_definitions(get_model, get_trace):
    def perturb_image(image, axis, value):
        return sweep(get_model("relu"), image, axis, [value], other=OTHER_IMAGE_PATH).pictures[0]

    input_image = get_trace("relu").picture
    np.testing.assert_allclose(perturb_image(IMAGE_PATH, "brightness", 0.5), input_image / 2, atol=1)
    np.testing.assert_array_equal(perturb_image(IMAGE_PATH, "rotation", 90), np.rot90(input_image))
    np.testing.assert_array_equal(perturb_image(IMAGE_PATH, "blend", 1), get_trace("relu", 1).picture)
    uniform_image = Image.new("RGB", (99, 99), (200, 100, 60))
    assert perturb_image(uniform_image, "noise", 0.05)[..., 1].std() == pytest.approx(0.05 * 255, rel=0.05)
    hue = colorsys.rgb_to_hsv(*perturb_image(uniform_image, "hue", 270)[0, 0] / 255)[0]
    assert hue == pytest.approx(colorsys.rgb_to_hsv(200, 100, 60)[0] + 0.75, abs=0.01)
    rectangle_image = Image.new("RGB", (400, 200))
    rectangle_image.paste("white", (150, 75, 250, 125))  # a quarter of the width and of the height
    assert perturb_image(rectangle_image, "zoom", 2).mean() / 255 == pytest.approx(1 / 4, abs=0.01)


@pytest.mark.parametrize(
    ("axis", "values", "message"),
    [
        ("tilt", None, "axis must be one of .* got 'tilt'"),
        ("blend", None, "second image"),
        ("blur", [], "1 to 64"),
        ("zoom", [0.5], "at least 1 .* got 0.5"),
    ],
)
def test_invalid_sweep_raises(axis, values, message, get_model):
    with pytest.raises(DynalensError, match=message):
        sweep(get_model("relu"), IMAGE_PATH, axis, values)


def test_enlarge_matches_manual_crops(get_model):
    model = get_model("sk")
    images = [open_photo(sample.path).resize((600, 600)) for sample in samples()[:5]]

    def compute_attention_differences(image, margin):
        cropped = image.crop((margin, margin, 600 - margin, 600 - margin))
        units = trace(model, cropped).filter_layers(SelectiveKernelRecord)
        return [(unit.attention[:, 1] - unit.attention[:, 0]).mean() for unit in units]

    expected = np.array(
        [[compute_attention_differences(image, margin) for margin in (0, 100, 150)] for image in images]
    )
    result = enlarge(model, images)
    assert (result.image_count, result.early_unit_count) == (5, 13)
    np.testing.assert_allclose(result.difference.mean, expected.mean(axis=0), atol=0.01)
    low, high = stats.ttest_rel(expected[:, 1], expected[:, 0]).confidence_interval()
    np.testing.assert_allclose(result.change.mean[1], (low + high) / 2, atol=0.01)
    np.testing.assert_allclose(result.change.margin[1], (high - low) / 2, atol=0.01)
    single_image_result = enlarge(model, images[:1])
    np.testing.assert_allclose(single_image_result.difference.mean[0], expected[0, 0], atol=1e-4)
    assert single_image_result.difference.margin.all()


def test_enlarge_reports_unreadable_files(get_model):
    result = enlarge(get_model("sk"), [IMAGE_PATH, __file__])
    [message] = result.skipped
    assert result.image_count == 1
    assert "test_sweeps.py is not an image" in message
    assert "left out: 1" in result.verdict()


def test_confidence_interval_matches_scipy():
    values = np.random.default_rng(0).normal(size=7)
    mean, margin = ConfidenceInterval.from_samples(values)
    assert (mean - margin, mean + margin) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(
    ("change", "image_count", "expected_text"),
    [
        (0.02, 500, "our network agrees with the paper"),
        (-0.02, 500, "our network goes against the paper"),
        (0.005, 500, "cannot be seen in our network"),
        (0.02, 2, "too few photos"),
    ],
)
def test_conclusion_depends_on_interval(change, image_count, expected_text):
    unit_intervals = ConfidenceInterval(np.full((3, 4), change), np.full((3, 4), 0.01))
    result = ScaleExperimentResult(
        names=tuple("abcd"),
        image_count=image_count,
        early_unit_count=3,
        difference=unit_intervals,
        change=unit_intervals,
        early_change=ConfidenceInterval(np.full(3, change), np.full(3, 0.01)),
    )
    assert expected_text in result.verdict()
