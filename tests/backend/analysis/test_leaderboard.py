import pytest

from dynalens.backend.analysis.leaderboard import build_leaderboards, compare_with_papers
from dynalens.backend.models.model_card import EvaluationResult, TrainingRecipe
from dynalens.backend.models.profiling import Timing
from dynalens.backend.models.registry import list_bundled_models
from dynalens.components.text.leaderboard import describe_limitations


def build_with_fixed_latency(cards):
    return build_leaderboards(cards, dict.fromkeys(cards, Timing(1, 2, 3)))


def test_one_leaderboard_per_evaluation_set():
    small_leaderboard, imagenet_leaderboard = build_with_fixed_latency(list_bundled_models())
    assert len(small_leaderboard) == 11
    assert len(imagenet_leaderboard) == 3
    baseline_names = [comparison.baseline.name for comparison in compare_with_papers(imagenet_leaderboard)]
    assert baseline_names == ["imagenet_relu6"] * 2


def test_limitations_depend_on_recipe():
    def get_limitations(recipe_fields, top1_offsets, seen_in_pretraining):
        cards = {
            name: list_bundled_models()[name].model_copy(
                update={
                    "recipe": TrainingRecipe(data="photos", method="AdamW", **recipe_fields),
                    "score": EvaluationResult(
                        dataset="val",
                        images=5000,
                        top1_by_seed=[top1 + offset for offset in top1_offsets],
                        seen_in_pretraining=seen_in_pretraining,
                    ),
                }
            )
            for name, top1 in (("relu", 70), ("dyrelu_b", 80))
        }
        [leaderboard] = build_with_fixed_latency(cards)
        differences = [comparison.accuracy_difference for comparison in compare_with_papers(leaderboard)]
        assert differences == [pytest.approx(10)]
        return " ".join(describe_limitations(leaderboard))

    short_run_text = get_limitations({"start": "pretrained", "epochs": 7}, [0], seen_in_pretraining=True)
    long_run_text = get_limitations(
        {"start": "scratch", "epochs": 90}, [0, 0.5, -1], seen_in_pretraining=False
    )
    for warning in ("one training run", "after 7 epochs", "began from a pretrained", "had seen"):
        assert warning in short_run_text
        assert warning not in long_run_text
    assert "differ by up to 1.5 points" in long_run_text
    assert "overlaps" not in long_run_text


def test_rank_by_mean_over_seeds():
    scores_by_model = {"relu": (82, 78, 77), "dyrelu_b": (80, 81), "mish": (70,)}
    cards = {
        name: list_bundled_models()[name].model_copy(
            update={"score": EvaluationResult(dataset="val", images=5000, top1_by_seed=scores)}
        )
        for name, scores in scores_by_model.items()
    }
    [leaderboard] = build_with_fixed_latency(cards)
    ranking = [(entry.name, entry.top1) for entry in leaderboard]
    assert ranking == [("dyrelu_b", 80.5), ("relu", 79), ("mish", 70)]
    assert [comparison.accuracy_difference for comparison in compare_with_papers(leaderboard)] == [1.5, -9]
    assert describe_limitations(leaderboard)[1] == (
        "Scores are means of 2 or 3 training runs, and runs of one variant differ by up to 5.0 points: "
        "trust only larger gaps. Trained only once: Mish."
    )
