"""The statistical limitations of a leaderboard, derived from its models' scores and training recipes."""

from collections.abc import Sequence

from dynalens.backend.analysis.leaderboard import LeaderboardEntry

SHORT_RUN_EPOCHS = 30


def describe_limitations(leaderboard: Sequence[LeaderboardEntry]) -> list[str]:
    """`leaderboard` must be sorted by descending accuracy."""
    trained_entries = [entry for entry in leaderboard if entry.card.recipe.start != "published"]
    notes = [_describe_sampling_error(leaderboard)]
    if seed_note := _describe_seed_variation(trained_entries):
        notes.append(seed_note)
    epoch_counts = [entry.card.recipe.epochs for entry in trained_entries if entry.card.recipe.epochs]
    if epoch_counts and max(epoch_counts) < SHORT_RUN_EPOCHS:
        notes.append(
            f"Training stopped after {max(epoch_counts)} epochs, "
            "which rewards learning fast over learning well."
        )
    if any(entry.card.recipe.start == "pretrained" for entry in leaderboard):
        notes.append(
            "Training began from a pretrained network, which favours variants close to its own layers."
        )
    if any(entry.score.seen_in_pretraining for entry in leaderboard):
        notes.append(
            "That pretrained network had seen most of these test photos, so all the scores may be high."
        )
    notes += dict.fromkeys(entry.score.note for entry in leaderboard if entry.score.note)
    notes += [
        f"{entry.card.title}: {caveat}" for entry in leaderboard for caveat in entry.card.recipe.caveats
    ]
    return notes


def _describe_sampling_error(leaderboard: Sequence[LeaderboardEntry]) -> str:
    best_entry, *other_entries = leaderboard
    low, high = best_entry.confidence_interval
    text = (
        f"With {best_entry.score.images:,} test photos, sampling alone moves a score by about "
        f"±{(high - low) / 2:.1f} points."
    )
    tied_titles = [entry.card.title for entry in other_entries if entry.confidence_interval[1] >= low]
    if tied_titles:
        text += (
            f" The top score's interval ({best_entry.card.title}) "
            f"overlaps those of {_join_names(tied_titles)}."
        )
    return text


def _describe_seed_variation(entries: Sequence[LeaderboardEntry]) -> str | None:
    multi_seed_scores = [entry.score.top1_by_seed for entry in entries if len(entry.score.top1_by_seed) > 1]
    single_seed_titles = [entry.card.title for entry in entries if len(entry.score.top1_by_seed) == 1]
    if not multi_seed_scores:
        if not single_seed_titles:
            return None
        return (
            "With one training run a network, luck between runs is unmeasured. The scores show that the "
            "networks work; they do not rank the variants, and neither confirm nor refute a paper."
        )
    seed_counts = sorted({len(scores) for scores in multi_seed_scores})
    max_range = max(max(scores) - min(scores) for scores in multi_seed_scores)
    text = (
        f"Scores are means of {' or '.join(map(str, seed_counts))} training runs, and runs of one variant "
        f"differ by up to {max_range:.1f} points: trust only larger gaps."
    )
    if single_seed_titles:
        text += f" Trained only once: {_join_names(single_seed_titles)}."
    return text


def _join_names(names: Sequence[str]) -> str:
    """Return "a", "a and b", "a, b and c", and so on."""
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"
