import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import functional as transforms

from dynalens.backend.data.augmentation import Augmentation

FRACTIONS = st.floats(0, 1)


@given(
    crop_size=st.integers(2, 8).map(lambda multiple: 4 * multiple),
    left_fraction=FRACTIONS,
    top_fraction=FRACTIONS,
    flip=st.booleans(),
    jitter_values=st.tuples(FRACTIONS, FRACTIONS, FRACTIONS),
)
def test_augmentation_matches_torchvision(crop_size, left_fraction, top_fraction, flip, jitter_values):
    image = torch.randint(256, (32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    max_offset = 32 - crop_size
    left, top = round(left_fraction * max_offset), round(top_fraction * max_offset)
    crop_values = [(crop_size / 32) ** 2, 0.5, left / max(max_offset, 1), top / max(max_offset, 1)]
    random_values = torch.tensor([[*crop_values, flip, *jitter_values]])
    actual = Augmentation(crop_size, 0, 0.3)(image[None], random_values)[0]

    expected = transforms.crop(image.permute(2, 0, 1) / 255, top, left, crop_size, crop_size)
    if flip:
        expected = transforms.hflip(expected)
    adjustments = transforms.adjust_brightness, transforms.adjust_contrast, transforms.adjust_saturation
    for adjust, jitter_value in zip(adjustments, jitter_values, strict=True):
        expected = adjust(expected, 0.7 + 0.6 * jitter_value)
    torch.testing.assert_close(actual.permute(2, 0, 1) / 255, expected, atol=1e-3, rtol=0)
