"""Training hyperparameters, and how they are derived from `TrainingOptions`."""

from dataclasses import dataclass, replace

from dynalens.backend.data.augmentation import Augmentation
from dynalens.backend.training.options import TrainingOptions


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    epochs: int
    batch_size: int  # summed over all processes
    learning_rate: float
    weight_decay: float  # applied to matrices and kernels only
    augmentation: Augmentation
    warmup_fraction: float = 0.05  # of the total steps; cosine decay follows
    beta2: float = 0.99
    max_gradient_norm: float = 2.0
    label_smoothing: float = 0.1
    expand_lr_factor: float = 0.15  # multiplies the learning rate of DY-ReLU's `expand` layer
    pretrained_lr_factor: float = 1.0  # multiplies the learning rate of pretrained parameters
    batch_norm_batch_count: int = 10  # batches from which BatchNorm statistics are re-estimated
    mixed_precision: bool | None = None  # bfloat16 autocast; None enables it where CUDA supports it
    momentum: float | None = None  # selects SGD instead of AdamW
    ood_loss_weight: float = 1.0  # of `compute_log_odds` on out-of-distribution images


FROM_SCRATCH_CONFIG = TrainingConfig(
    epochs=30, batch_size=256, learning_rate=0.006, weight_decay=0.1, augmentation=Augmentation(128, 0.2, 0.3)
)
FINE_TUNING_CONFIG = TrainingConfig(
    epochs=3,
    batch_size=32,
    learning_rate=0.0005,
    weight_decay=0.05,
    augmentation=Augmentation(224, 0.35, 0.1),
    warmup_fraction=0.1,
    pretrained_lr_factor=0.1,
)
MIN_SCRATCH_LEARNING_RATE = 0.002


def resolve_config(options: TrainingOptions, image_count: int, crop_size: int) -> TrainingConfig:
    """Fill in the defaults for `image_count` training images. No default depends on the hardware."""
    defaults = FROM_SCRATCH_CONFIG if options.from_scratch else FINE_TUNING_CONFIG
    batch_size = options.batch_size or _get_default_batch_size(image_count)
    default_learning_rate = defaults.learning_rate
    if options.from_scratch:
        default_learning_rate = max(scale_learning_rate(defaults, batch_size), MIN_SCRATCH_LEARNING_RATE)
    return replace(
        defaults,
        epochs=options.epochs or defaults.epochs,
        batch_size=min(batch_size, image_count),
        learning_rate=options.learning_rate or default_learning_rate,
        augmentation=replace(
            defaults.augmentation,
            crop_size=crop_size,
            min_crop_area=options.min_crop_area or defaults.augmentation.min_crop_area,
            flip=options.flip,
        ),
        label_smoothing=0 if options.teachers else defaults.label_smoothing,
        mixed_precision=options.mixed_precision,
    )


def scale_learning_rate(config: TrainingConfig, batch_size: int) -> float:
    """Scale `config.learning_rate` linearly from `config.batch_size` to `batch_size`."""
    return config.learning_rate * batch_size / config.batch_size


def _get_default_batch_size(image_count: int) -> int:
    if image_count < 1000:
        return 16
    return 32 if image_count < 10_000 else 64


def describe_config(config: TrainingConfig) -> str:
    augmentation = config.augmentation
    flips = "flips, " if augmentation.flip else ""
    sentences = [
        f"Batch size {config.batch_size}; {augmentation.crop_size}-pixel crops of "
        f"{augmentation.min_crop_area:.0%} to 100% of the area, {flips}{augmentation.jitter:.0%} colour "
        f"jitter; AdamW at {config.learning_rate:g}, β₂ {config.beta2}, weight decay {config.weight_decay} "
        f"on matrices; {config.warmup_fraction:.0%} warm-up, then cosine; gradients clipped at "
        f"{config.max_gradient_norm:g}; label smoothing {config.label_smoothing}."
    ]
    if config.pretrained_lr_factor < 1:
        sentences.append(f"Pretrained weights train at {config.pretrained_lr_factor} of the learning rate.")
    sentences.append(f"DY-ReLU's last layer trains at {config.expand_lr_factor} of the learning rate.")
    return " ".join(sentences)
