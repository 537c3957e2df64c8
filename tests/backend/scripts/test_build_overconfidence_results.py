import pytest

from dynalens.backend.analysis.dataset_statistics.precomputed import compute_weights_digest
from dynalens.backend.data.datasets import DatasetSplits
from dynalens.backend.labs.overconfidence.precomputed import (
    OBJECT_MODEL_NAME,
    load_digit_model,
    load_overconfidence_results,
)
from dynalens.backend.scripts.build_overconfidence_results import evaluate_digit_model, split_validation_set
from tests.support.house_numbers import make_digit_dataset


def test_bundled_models_reproduce_precomputed_results():
    results = load_overconfidence_results()
    assert results.ood_predictions.weights_digest == compute_weights_digest(OBJECT_MODEL_NAME), (
        "Run make lab-overconfidence."
    )
    dataset = make_digit_dataset(25)
    for method, expected in results.methods.items():
        actual = evaluate_digit_model(load_digit_model(method), dataset, dataset)
        assert actual.test_error < 35
        for set_name in ("noise", "adversarial"):
            expected_mean = expected.confidences[set_name].mean
            assert actual.confidences[set_name].mean == pytest.approx(expected_mean, abs=0.2)
    baseline, ceda, acet = results.methods.values()
    assert ceda.confidences["noise"].mean < baseline.confidences["noise"].mean / 2
    assert acet.confidences["adversarial"].mean < 0.3
    assert acet.test_error < baseline.test_error + 2


def test_validation_set_is_split_from_training_set():
    splits = split_validation_set(DatasetSplits(make_digit_dataset(16), make_digit_dataset(2), (), (), 0, ""))
    assert splits.validation.indices.tolist() == [0, 8]
    assert sorted(splits.training.indices.tolist() + splits.validation.indices.tolist()) == list(range(16))
