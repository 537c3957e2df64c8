"""Multiply-adds of attention, against published figures and closed forms."""

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

from dynalens.backend.models.profiling import count_macs

TOKEN_COUNT = 10
EMBED_DIM = 16
FEEDFORWARD_DIM = 24
PROJECTION_MACS = 4 * TOKEN_COUNT * EMBED_DIM**2
ATTENTION_MACS = 2 * TOKEN_COUNT**2 * EMBED_DIM
ENCODER_LAYER_MACS = PROJECTION_MACS + ATTENTION_MACS + 2 * TOKEN_COUNT * EMBED_DIM * FEEDFORWARD_DIM


class SelfAttention(nn.MultiheadAttention):
    def __init__(self, *, need_weights):
        super().__init__(EMBED_DIM, 2, batch_first=True)
        self.need_weights = need_weights

    def forward(self, x):
        return super().forward(x, x, x, need_weights=self.need_weights)[0]


class FunctionalAttention(nn.Module):
    def forward(self, x):
        query = key = value = x[:, None]
        return F.scaled_dot_product_attention(query, key, value)


def build_encoder_layer():
    return nn.TransformerEncoderLayer(EMBED_DIM, 2, FEEDFORWARD_DIM, batch_first=True)


@pytest.mark.parametrize(
    ("build_model", "expected"),
    [
        (lambda: SelfAttention(need_weights=False), PROJECTION_MACS + ATTENTION_MACS),
        (lambda: SelfAttention(need_weights=True), PROJECTION_MACS + ATTENTION_MACS),
        (FunctionalAttention, ATTENTION_MACS),
        (build_encoder_layer, ENCODER_LAYER_MACS),
        (lambda: nn.TransformerEncoder(build_encoder_layer(), 3), 3 * ENCODER_LAYER_MACS),
    ],
)
def test_attention_macs_match_closed_form(build_model, expected):
    assert count_macs(build_model(), torch.randn(1, TOKEN_COUNT, EMBED_DIM)) == expected


@pytest.mark.parametrize(
    "build_model", [torchvision.models.vit_b_16, lambda: timm.create_model("vit_base_patch16_224")]
)
def test_vit_b_16_macs_match_published_count(build_model):
    with torch.device("meta"):  # skips the slow random initialization
        model = build_model()
    model.to_empty(device="cpu").requires_grad_(False)
    for parameter in model.parameters():
        parameter.zero_()
    published_gmacs = torchvision.models.ViT_B_16_Weights.DEFAULT.meta["_ops"]
    assert round(count_macs(model) / 1e9, 3) == published_gmacs == 17.564
