import pytest

from dynalens.backend.models.registry import list_bundled_models
from dynalens.components.theme import get_model_style


@pytest.mark.parametrize("is_imagenet", [False, True])
def test_models_of_one_family_have_distinct_symbols(is_imagenet):
    symbols = [
        get_model_style(card).symbol
        for card in list_bundled_models().values()
        if card.pretrained_base == is_imagenet
    ]
    assert len(set(symbols)) == len(symbols) > 1
