import shutil

import pytest

from dynalens.backend import DynalensError, load_model
from dynalens.backend.models.evaluation import evaluate_directory
from dynalens.backend.models.model_card import read_card
from dynalens.backend.samples import samples
from dynalens.backend.training import shipped


def test_checkpoint_reproduces_score_on_its_card(tmp_path):
    for split in ("train", "val"):
        for index, sample in enumerate(samples()[:6]):
            class_directory = tmp_path / split / ("n01440764", "Zebra")[index % 2]
            class_directory.mkdir(parents=True, exist_ok=True)
            shutil.copy(sample.path, class_directory)
    output_path = tmp_path / "dyrelu_a.safetensors"
    shipped.main(tmp_path, "dyrelu_a", output_path, seed_count=2, epochs=1, batch_size=3, device_name="cpu")
    card = read_card(output_path)
    assert card.recipe.method.startswith("From scratch. Batch size 3;")
    assert "AdamW at 7.03125e-05," in card.recipe.method  # 0.006 × 3 ÷ 256
    assert (card.classes, len(card.score.top1_by_seed), len(card.history)) == (("Zebra", "tench"), 2, 1)
    actual_top1 = evaluate_directory(load_model(output_path), tmp_path).top1
    assert actual_top1 == pytest.approx(card.score.top1, abs=0.005)
    with pytest.raises(DynalensError, match="already exists"):
        shipped.main(tmp_path, "relu", output_path)
