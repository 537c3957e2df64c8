"""Small randomly initialized models, as checkpoints and as entries in a Hugging Face hub cache."""

import timm
from safetensors.torch import save, save_file

from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.models.model_card import METADATA_KEY, ModelCard, TrainingRecipe

# HTML, Markdown and LaTeX, which pages must escape.
CLASSES = ("<b>cat</b>", "*dog* $x$", "[eel](http://example.invalid)")


def create_checkpoint_bytes(weights_architecture="test_resnet", **card_overrides):
    """Serialize a three-class model with 64×64 input. `card_overrides` do not affect the weights."""
    card = ModelCard(
        title="Random weights",
        architecture=weights_architecture,
        variant="relu",
        classes=CLASSES,
        preprocessing=Preprocessing(size=(64, 64)),
        params=1,
        macs=1,
        recipe=TrainingRecipe(data="none", method="none", start="scratch"),
    ).model_copy(update=card_overrides)
    state_dict = timm.create_model(weights_architecture, num_classes=len(CLASSES)).state_dict()
    return save(state_dict, {METADATA_KEY: card.model_dump_json()})


def populate_hub_cache(cache_directory, model_name):
    """Cache random weights that offline timm loads for `model_name`, and return the model."""
    model = timm.create_model(model_name).eval()
    repository_directory = cache_directory / f"models--{model.pretrained_cfg['hf_hub_id'].replace('/', '--')}"
    snapshot_directory = repository_directory / "snapshots" / ("0" * 40)
    snapshot_directory.mkdir(parents=True)
    (repository_directory / "refs").mkdir()
    (repository_directory / "refs" / "main").write_text(snapshot_directory.name)
    save_file(model.state_dict(), snapshot_directory / "model.safetensors")
    return model
