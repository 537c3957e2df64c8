import pytest

from dynalens.backend import DynalensError
from dynalens.backend.training.callbacks import TrainingCallback
from dynalens.backend.training.comparison import runner
from dynalens.backend.training.comparison.runner import compare_variants
from dynalens.backend.training.experiment import Experiment
from dynalens.backend.training.loop import TrainingError
from dynalens.components.text.comparison import list_conclusions
from tests.support.synthetic_data import MODEL_FACTORY
from tests.support.training import create_cpu_experiment


def test_equivalent_variants_are_rejected(color_directory):
    experiment = create_cpu_experiment(
        color_directory, base="timm:mobilenetv2_035", scratch=True, image_size=32
    )
    with pytest.raises(DynalensError, match="ReLU6 twice"):
        compare_variants(experiment, ["relu", "base"], 1, TrainingCallback())


def test_comparison_continues_after_failed_variant(color_directory, monkeypatch):
    original_run = Experiment.run

    def fail_on_mish(self, variant, *arguments):
        if variant == "mish":
            raise TrainingError("It diverged.")
        return original_run(self, variant, *arguments)

    monkeypatch.setattr(Experiment, "run", fail_on_mish)
    monkeypatch.setattr(runner, "has_onnx", lambda: False)
    experiment = create_cpu_experiment(
        color_directory, base=MODEL_FACTORY, scratch=True, epochs=4, learning_rate=0.02
    )
    comparison, runs = compare_variants(experiment, ["relu", "mish", "sk"], 2, TrainingCallback())
    assert list(runs) == ["relu", "sk"]
    conclusions = list_conclusions(comparison)
    assert conclusions[0] == "Mish has no score. It diverged."
    assert conclusions[1].startswith("Selective Kernel: no measurable difference from ReLU")
    assert runs["sk"].card.score.top1_by_seed == (100, 100)
