"""Sentences about a model's accuracy and dead channels on a dataset."""

from dynalens.backend.analysis.dataset_statistics.results import DatasetStatistics, LayerStatistics
from dynalens.backend.data.class_names import describe_split_and_classes, format_names
from dynalens.backend.intervals import compute_accuracy_interval

MAX_DISPLAYED_CHANNELS = 30


def describe_dead_channels(layer: LayerStatistics) -> str:
    indices = [str(index) for index in layer.dead_channels.tolist()]
    if not indices:
        return f"All {layer.channels:,} channels of {layer.name} fire."
    verb, noun = ("fires", "channel") if len(indices) == 1 else ("fire", "channels")
    return (
        f"{len(indices):,} of the {layer.channels:,} channels of {layer.name} never {verb}: "
        f"{noun} {format_names(indices, MAX_DISPLAYED_CHANNELS)}."
    )


def summarize_statistics(statistics: DatasetStatistics) -> str:
    dataset_description = describe_split_and_classes(statistics.split, statistics.labels)
    return f"{describe_accuracy(statistics)} {dataset_description}"


def describe_accuracy(statistics: DatasetStatistics) -> str:
    image_count = len(statistics.photos)
    counts = f"{image_count:,} photos" if image_count > 1 else f"{image_count} photo"
    if statistics.skipped:
        counts += f"; {len(statistics.skipped):,} skipped"
    if not (matrix := statistics.confusion()):
        return (
            f"{counts}. No sub-folder is named after one of the network's classes, so there is no accuracy."
        )
    accuracy = f"{matrix.top1:.1f}%"
    if matrix.image_count < image_count:
        accuracy += f" on the {matrix.image_count:,} whose class it knows"
    low, high = compute_accuracy_interval(matrix.top1, matrix.image_count)
    return f"{counts}. The network is right for {accuracy} (95% interval {low:.1f}–{high:.1f})."
