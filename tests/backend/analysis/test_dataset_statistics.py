import gc
import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dynalens.assets import DATASET_STATISTICS_DIRECTORY
from dynalens.backend import DynalensError, analyse
from dynalens.backend.analysis.dataset_statistics.accumulators import RunningMoments, RunningTopK
from dynalens.backend.analysis.dataset_statistics.collector import StatisticsCollector
from dynalens.backend.analysis.dataset_statistics.precomputed import (
    PRECOMPUTED_MODELS,
    SCALE_EXPERIMENT_PATH,
    compute_weights_digest,
    load_precomputed_scale_experiment,
    read_scale_experiment,
    read_statistics,
    write_scale_experiment,
    write_statistics,
)
from dynalens.backend.analysis.dataset_statistics.results import QUANTILES
from dynalens.backend.data.sources import list_image_files, list_uploaded_files
from dynalens.backend.layers.dyrelu import DyReLU
from dynalens.backend.models.registry import list_bundled_models
from dynalens.backend.samples import samples
from tests.support.zip_files import create_zip

SAMPLE_INDEX_BY_PATH = {
    "french_horn/a.jpg": 0,
    "french_horn/wrong.jpg": 1,
    "n03028079/a.jpg": 1,
    "n03028079/deeper/b": 2,
    "parachute/a.jpg": 3,
    "parachute/b.JPG": 4,
    "pets é/a.jpg": 5,
    "pets é/b.jpg": 6,
    "pets é/c.jpg": 7,
    "loose.jpg": 6,
    "loose too.jpg": 0,
}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for path, sample_index in SAMPLE_INDEX_BY_PATH.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(samples()[sample_index].path, root / path)
    (root / "parachute" / "notes.txt").write_text("not an image")
    (root / "parachute" / ".DS_Store").write_text("")
    return root


def create_classifier(convolution, activation):
    return nn.Sequential(convolution, activation, nn.AdaptiveAvgPool2d(1), nn.Flatten())


@pytest.mark.parametrize("model_name", ["dyrelu_a", "dyrelu_b", "sk", "frn_tlu", "relu"])
def test_statistics_match_numpy_on_traces(model_name, data_directory, get_model, get_trace, monkeypatch):
    # With batch size 3, classes cross batch boundaries.
    monkeypatch.setattr("dynalens.backend.models.batching.estimate_batch_size", lambda *_, **__: 3)
    statistics = analyse(get_model(model_name), data_directory)
    traces = [get_trace(model_name, SAMPLE_INDEX_BY_PATH[image.name]) for image in statistics.photos]
    expected_predictions = [result.predictions[0].label for result in traces]
    assert [image.prediction for image in statistics.photos] == expected_predictions
    labels = np.array([image.label for image in statistics.photos])
    for layer in statistics.layers:
        records = [result[layer.name] for result in traces]
        outputs = np.stack([record.output_maps for record in records])
        is_active = outputs > records[0].floor
        if layer.kind.startswith("dyrelu"):
            inputs = np.stack([record.input_maps for record in records])[:, :, None]
            slopes = np.stack([record.slopes for record in records])[..., None, None]
            intercepts = np.stack([record.intercepts for record in records])[..., None, None]
            line_indices = (slopes * inputs + intercepts).argmax(2, keepdims=True)
            is_active &= np.abs(np.take_along_axis(slopes, line_indices, 2))[:, :, 0] > 0.1
        is_dead = ~(is_active & (np.ptp(outputs, axis=(2, 3), keepdims=True) > 0)).any(axis=(0, 2, 3))
        assert layer.dead_channels.tolist() == np.flatnonzero(is_dead).tolist()
        means = outputs.mean(axis=(2, 3)).T
        np.testing.assert_allclose(layer.top_activations, -np.sort(-means)[:, :6], atol=1e-3)
        np.testing.assert_allclose(
            np.take_along_axis(means, layer.top_image_indices, 1), layer.top_activations, atol=1e-3
        )
        if records[0].coefficients is None:
            assert not layer.coefficient_names
            continue
        values = np.stack([record.coefficients for record in records]).astype(float)
        class_means = np.stack([values[labels == label].mean(axis=0) for label in labels])
        expected_variances = (
            values.mean(axis=0).var(axis=0),
            class_means.var(axis=0).mean(axis=0),
            ((values - class_means) ** 2).mean((0, 1)),
        )
        np.testing.assert_allclose(layer.variance.T, expected_variances, atol=1e-5)
        np.testing.assert_allclose(layer.variance.sum(axis=1), values.var(axis=(0, 1)), atol=1e-5)
        np.testing.assert_allclose(layer.mean, values.mean(axis=0), atol=1e-4)
        quantiles = np.quantile(values, QUANTILES, axis=(0, 1), method="inverted_cdf")
        np.testing.assert_allclose(layer.quantiles.T, quantiles, atol=0.003)


def test_sampled_pairs_occur_in_traces(data_directory, get_model, get_trace):
    block_output_layers = analyse(get_model("dyrelu_b"), data_directory).get_block_output_layers()
    layer = block_output_layers[10]
    assert (len(block_output_layers), layer.name) == (17, "blocks.4.0.bn2.act")
    records = [get_trace("dyrelu_b", index)[layer.name] for index in range(8)]
    all_pairs = np.concatenate(
        [np.stack([record.input_maps.ravel(), record.output_maps.ravel()], 1) for record in records]
    )
    assert 900 < len(layer.pairs) < 1100
    assert all(np.abs(all_pairs - pair).sum(axis=1).min() < 1e-3 for pair in layer.pairs[::40])
    channel_pairs = all_pairs.reshape(8, layer.channels, -1, 2)[:, layer.example_channel].reshape(-1, 2)
    assert all(np.abs(channel_pairs - pair).sum(axis=1).min() < 1e-3 for pair in layer.example_pairs[::40])


def test_inplace_relu_inputs_and_dead_channel(data_directory):
    convolution = nn.Conv2d(3, 3, 8, 8)
    convolution.bias.data[1] = -100
    [layer] = analyse(create_classifier(convolution, nn.ReLU(inplace=True)), data_directory).layers
    inputs, outputs = layer.pairs.T
    assert inputs.min() < -90
    np.testing.assert_array_equal(outputs, inputs.clip(min=0))
    assert layer.dead_channels.tolist() == [1]


@pytest.mark.parametrize("variant", ["a", "b", "c"])
def test_constant_dyrelu_channels_are_dead(data_directory, variant):
    torch.manual_seed(0)
    convolution = nn.Conv2d(3, 4, 8, 8)
    activation = DyReLU(4, variant)
    nn.init.zeros_(activation.expand.weight)
    biases = activation.expand.bias.data.zero_().view(4, -1)
    biases[1], biases[3] = 0.002, 2  # the second line is 0.001x + 0.38
    convolution.bias.data[1] = -100  # always on the second line, and positive
    convolution.weight.data[2], convolution.bias.data[2] = 0, 3  # a constant input on the first line
    [layer] = analyse(create_classifier(convolution, activation), data_directory).layers
    assert (layer.top_activations[1:3] > 0).all()
    assert layer.dead_channels.tolist() == [1, 2]


def test_example_pairs_lie_on_one_prelu_curve(data_directory):
    torch.manual_seed(0)
    activation = nn.PReLU(4)
    activation.weight.data = torch.tensor([0.1, 0.3, 0.6, 0.9])
    [layer] = analyse(create_classifier(nn.Conv2d(3, 4, 8, 8), activation), data_directory).layers
    inputs, outputs = layer.example_pairs.T
    assert inputs.min() < 0 < inputs.max()
    slope = activation.weight[layer.example_channel].item()
    np.testing.assert_allclose(outputs, np.maximum(inputs, slope * inputs), rtol=1e-5)


def test_accuracy_excludes_unknown_labels(data_directory, get_model, get_trace):
    statistics = analyse(get_model("dyrelu_b"), data_directory)
    known_labels = ["French horn"] * 2 + ["church"] * 2 + ["parachute"] * 2
    labels = dict(zip(SAMPLE_INDEX_BY_PATH, known_labels, strict=False))
    predictions = {
        path: get_trace("dyrelu_b", SAMPLE_INDEX_BY_PATH[path]).predictions[0].label for path in labels
    }
    expected_top1 = 100 * np.mean([labels[path] == predictions[path] for path in labels])
    confusion = statistics.confusion()
    assert confusion.labels == ["French horn", "church", "parachute"]
    assert confusion.top1 == pytest.approx(expected_top1)
    assert confusion.counts[0, confusion.predictions.index(predictions["french_horn/wrong.jpg"])] == 1
    assert {image.label for image in statistics.photos} == {*known_labels, "pets é", ""}
    [message] = statistics.skipped
    assert "parachute/notes.txt is not an image" in message


def test_uploads_match_directory(data_directory, get_model):
    files = [
        (f"My photos/{file.name}", file.read())
        for file in list_image_files(data_directory)
        if "/" in file.name
    ]
    system_files = [
        ("__MACOSX/My photos/parachute/._a.jpg", b"fork"),
        ("My photos/Thumbs.db", b""),
        ("My photos/", b""),
    ]
    utf8_zip = create_zip(files + system_files)
    # macOS Finder writes UTF-8 names without setting the UTF-8 flag.
    ascii_zip = create_zip([(name.replace("é", "@@"), data) for name, data in files + system_files])
    finder_zip = ascii_zip.replace(b"pets @@", "pets é".encode())
    windows_zip = create_zip([(name.replace("/", "\\"), data) for name, data in files])
    model = get_model("relu")
    expected = [
        (image.label, image.prediction) for image in analyse(model, data_directory).photos if image.label
    ]
    for upload in ([("a.ZIP", utf8_zip)], [("a.zip", finder_zip)], [("a.zip", windows_zip)], files):
        statistics = analyse(model, list_uploaded_files(upload))
        assert [(image.label, image.prediction) for image in statistics.photos] == expected


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.integers(1, 9))
def test_accumulators_are_independent_of_batch_size(groups, batch_size):
    groups = np.sort(groups)
    values = 1000 + torch.randn(len(groups), 3, generator=torch.Generator().manual_seed(batch_size)) / 100
    moments = RunningMoments()
    top_k = RunningTopK(4)
    for offset in range(0, len(groups), batch_size):
        rows = slice(offset, offset + batch_size)
        moments.add_batch(values[rows], list(map(str, groups[rows])))
        top_k.add_batch(values[rows])
    float64_values = values.double().numpy()
    group_means = np.stack([float64_values[groups == group].mean(axis=0) for group in groups])
    expected = (
        float64_values.mean(axis=0),
        group_means.var(axis=0),
        (float64_values - group_means).var(axis=0),
    )
    np.testing.assert_allclose(moments.compute_moments(), expected, rtol=1e-4, atol=1e-9)
    np.testing.assert_array_equal(values.T.gather(1, top_k.row_indices), -np.sort(-values.T)[:, :4])


def test_memory_is_constant_in_image_and_class_count(get_model):
    def measure_retained_bytes(batch_count):
        collector = StatisticsCollector(get_model("dyrelu_b"), 8 * batch_count)
        for index in range(batch_count):
            collector.add_batch(torch.zeros(8, 32, 32, 3, dtype=torch.uint8), [("a", str(index))] * 8)
        gc.collect()
        tensor_bytes = sum(item.nbytes for item in gc.get_objects() if type(item) is torch.Tensor)
        return tensor_bytes + sum(pairs.nbytes for pairs in collector.pair_batches)

    assert measure_retained_bytes(30) - measure_retained_bytes(3) < 100_000


def test_empty_or_unreadable_directory_raises(tmp_path, get_model):
    with pytest.raises(DynalensError, match="holds no photos"):
        analyse(get_model("relu"), tmp_path)
    (tmp_path / "page.jpg").write_text("<html>")
    with pytest.raises(DynalensError, match=r"No file could be read as a photo\. page\.jpg"):
        analyse(get_model("relu"), tmp_path)


@pytest.mark.parametrize("model_name", PRECOMPUTED_MODELS)
def test_precomputed_statistics_match_bundled_weights(model_name, get_trace):
    statistics, weights_digest = read_statistics(DATASET_STATISTICS_DIRECTORY / f"{model_name}.npz")
    assert weights_digest == compute_weights_digest(model_name), "run `make surveys`"
    score = list_bundled_models()[model_name].score
    confusion = statistics.confusion()
    assert confusion.image_count == score.images
    assert confusion.top1 == pytest.approx(score.top1, abs=0.1)
    assert [(layer.name, layer.channels) for layer in statistics.layers] == [
        (layer.name, layer.channels) for layer in get_trace(model_name).layers
    ]


def test_precomputed_scale_experiment_matches_bundled_weights():
    _, weights_digest = read_scale_experiment(SCALE_EXPERIMENT_PATH)
    assert weights_digest == compute_weights_digest("sk"), "run `make surveys`"
    assert load_precomputed_scale_experiment().change.mean.shape == (3, 17)


def test_write_statistics_reproduces_precomputed_file(tmp_path):
    source_path = DATASET_STATISTICS_DIRECTORY / "sk.npz"
    write_statistics(tmp_path / "copy.npz", *read_statistics(source_path))
    with np.load(tmp_path / "copy.npz") as actual, np.load(source_path) as expected:
        assert set(actual) == set(expected)
        assert json.loads(actual["header"].item()) == json.loads(expected["header"].item())
        for key in set(expected) - {"header"}:
            np.testing.assert_array_equal(actual[key], expected[key], strict=True)


def test_write_scale_experiment_reproduces_precomputed_file(tmp_path):
    write_scale_experiment(tmp_path / "copy.json", *read_scale_experiment(SCALE_EXPERIMENT_PATH))
    expected = json.loads(SCALE_EXPERIMENT_PATH.read_text())
    expected["result"].setdefault("skipped", [])  # an optional key
    assert json.loads((tmp_path / "copy.json").read_text()) == expected
