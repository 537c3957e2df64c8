import pytest
import torch
from torch import nn

from dynalens.backend.training.optimizer import compute_lr_factor


def test_lr_schedule_is_warmup_then_cosine_annealing():
    optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 36)
    assert [compute_lr_factor(step, 40, 0.1) for step in range(4)] == [0.25, 0.5, 0.75, 1]
    for step in range(4, 40):
        assert compute_lr_factor(step, 40, 0.1) == pytest.approx(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
