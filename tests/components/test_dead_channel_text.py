from dataclasses import replace

import numpy as np

from dynalens.backend.analysis.dataset_statistics.precomputed import load_precomputed_statistics
from dynalens.components.text.dataset_statistics import describe_dead_channels


def test_dead_channels_are_counted_before_their_indices_are_listed():
    layer = replace(
        load_precomputed_statistics("relu").layers[0], name="stem", top_image_indices=np.zeros((384, 6))
    )
    expected_by_indices = {
        (): "All 384 channels of stem fire.",
        (214,): "1 of the 384 channels of stem never fires: channel 214.",
        (3, 214): "2 of the 384 channels of stem never fire: channels 3, 214.",
    }
    for indices, expected in expected_by_indices.items():
        assert describe_dead_channels(replace(layer, dead_channels=np.array(indices, int))) == expected
