"""The training options that a user sets, on the command line or on the Train page."""

from dynalens.backend.schema import FrozenSchema


class TrainingOptions(FrozenSchema):
    """None selects the default; see `resolve_config`."""

    base: str | None = None  # a name that `load_model` accepts, or package.module:factory
    scratch: bool = False  # use the base's architecture with random weights
    freeze_base: bool = False  # train only the grafted layers and the head
    only: tuple[str, ...] = ()  # `only`, `skip` and `reduction` are passed to the graft
    skip: tuple[str, ...] = ()
    reduction: int | None = None
    teachers: tuple[str, ...] = ()
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    image_size: int | None = None
    min_crop_area: float | None = None  # of a random crop, as a fraction of the image's area
    flip: bool = True
    mixed_precision: bool | None = None
    seed: int = 0

    @property
    def from_scratch(self) -> bool:
        return self.scratch or not self.base
