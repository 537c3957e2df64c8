"""One training step: augmentation, forward pass, loss, backward pass and optimizer update."""

import logging
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dynalens.backend.device import copy_to_device, get_reference_parameter
from dynalens.backend.errors import summarize_error
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.training import distributed
from dynalens.backend.training.config import TrainingConfig
from dynalens.backend.training.optimizer import compute_lr_factor, create_optimizer

# Both take images of shape (N, H, W, 3), with values from 0 to 255.
type Teacher = Callable[[Tensor], Tensor]  # returns class probabilities
type OODSampler = Callable[[Tensor], Tensor]  # returns out-of-distribution images

# Autotuning takes longer than it saves in a short run, and its timings are unreliable on a shared GPU.
COMPILE_OPTIONS: dict[str, Any] = {"triton.cudagraphs": True, "triton.autotune_pointwise": False}
COMPILE_FROM_STEPS = 3000  # in a shorter run, compilation takes longer than it saves


class TrainStep:
    """Updates the parameters that require gradients. Long runs on CUDA use `torch.compile`."""

    def __init__(
        self,
        model: nn.Module,
        config: TrainingConfig,
        total_steps: int,
        teacher: Teacher | None = None,
        pretrained_parameters: Collection[Tensor] = (),
        ood_sampler: OODSampler | None = None,
    ) -> None:
        self.model = model
        self.config = config
        self.total_steps = total_steps
        self.completed_steps = 0
        self.teacher = teacher
        self.ood_sampler = ood_sampler
        self.device = get_reference_parameter(model).device
        # The weights get the memory format that `preprocess_batch` gives the inputs.
        if not preprocess_batch(model, torch.zeros(1, 2, 2, 3)).is_contiguous():
            model.to(memory_format=torch.channels_last)
        is_cuda = self.device.type == "cuda"
        if config.mixed_precision is None:
            self.use_autocast = is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            self.use_autocast = config.mixed_precision
        self.trainable_parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = create_optimizer(model, config, set(pretrained_parameters))
        self.peak_learning_rates = [group["lr"] for group in self.optimizer.param_groups]

        compile_options = COMPILE_OPTIONS
        if distributed.get_world_size() > 1:
            model = DistributedDataParallel(model, find_unused_parameters=True)
            compile_options = {}
        is_eager = not (is_cuda and total_steps >= COMPILE_FROM_STEPS and can_compile(self.device))
        self.augment = torch.compile(config.augmentation.__call__, dynamic=False, disable=is_eager)
        self.forward = torch.compile(model, dynamic=False, options=compile_options, disable=is_eager)

    def __call__(self, images: Tensor, labels: Tensor, random_values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cross-entropy and the soft targets. Both stay on the device, to avoid a GPU sync."""
        lr_factor = compute_lr_factor(self.completed_steps, self.total_steps, self.config.warmup_fraction)
        for group, peak_lr in zip(self.optimizer.param_groups, self.peak_learning_rates, strict=True):
            group["lr"] = peak_lr * lr_factor
        images = self.augment(copy_to_device(images, self.device), copy_to_device(random_values, self.device))
        all_images = torch.cat([images, self.ood_sampler(images)]) if self.ood_sampler else images
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_autocast):
            all_logits = self.forward(preprocess_batch(self.model, all_images))
            logits, ood_logits = all_logits.tensor_split([len(images)])
            targets = self._compute_targets(images, labels, class_count=logits.shape[1])
        targets = targets.float()
        targets = torch.lerp(targets, targets.mean(1, keepdim=True), self.config.label_smoothing)
        loss = F.cross_entropy(logits.float(), targets)
        ood_loss = compute_log_odds(ood_logits.float()).mean() if self.ood_sampler else 0
        (loss + self.config.ood_loss_weight * ood_loss).backward()
        nn.utils.clip_grad_norm_(self.trainable_parameters, self.config.max_gradient_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.completed_steps += 1
        return loss.detach(), targets

    @torch.no_grad()
    def _compute_targets(self, images: Tensor, labels: Tensor, class_count: int) -> Tensor:
        """The teacher's probabilities, or else the one-hot `labels`."""
        if self.teacher:
            return self.teacher(images)
        return copy_to_device(labels, self.device)[:, None] == torch.arange(class_count, device=self.device)


@cache
def can_compile(device: torch.device) -> bool:
    """Try to compile a small kernel. On CUDA that needs Triton, a C compiler and a recent architecture."""
    try:
        torch.compile(lambda x: x.sin() + 1, fullgraph=True)(torch.ones(8, device=device))
    except Exception as error:  # each missing tool raises a different, private exception type
        message = "Training without torch.compile, which fails on %s: %s"
        logging.getLogger("dynalens").warning(message, device, summarize_error(error))
        return False
    return True


def compute_log_odds(logits: Tensor) -> Tensor:
    """log(p / (1 − p)) for each row's highest probability p. Unlike log p, it has a gradient at p = 1."""
    max_logits, max_indices = logits.max(1, keepdim=True)
    return max_logits[:, 0] - logits.scatter(1, max_indices, -torch.inf).logsumexp(1)
