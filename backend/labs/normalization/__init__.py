"""Experiments of the normalization lab: BatchNorm, LayerNorm, InstanceNorm, GroupNorm, FRN and TLU."""
