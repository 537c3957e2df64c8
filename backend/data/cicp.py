"""Conversion to sRGB from a color space given by ITU-T H.273 code points (CICP; `nclx` in HEIC and AVIF)."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from dynalens.backend.array_types import FloatArray
from dynalens.backend.errors import DynalensError

REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408: the HDR luminance of sRGB's white
PEAK_PERCENTILE = 99.9  # a few outlier pixels must not set the tone curve

_D65 = (0.3127, 0.3290)
_ILLUMINANT_C = (0.310, 0.316)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SRGB_PRIMARIES_CODES = (0, 1, 2)  # reserved, BT.709, unspecified
# H.273 table 2: the xy chromaticities of red, green and blue, and of the white point.
_PRIMARIES = {
    **dict.fromkeys(_SRGB_PRIMARIES_CODES, ((0.640, 0.330, 0.300, 0.600, 0.150, 0.060), _D65)),
    4: ((0.670, 0.330, 0.210, 0.710, 0.140, 0.080), _ILLUMINANT_C),  # BT.470 System M
    5: ((0.640, 0.330, 0.290, 0.600, 0.150, 0.060), _D65),  # BT.601, 625 lines
    **dict.fromkeys((6, 7), ((0.630, 0.340, 0.310, 0.595, 0.155, 0.070), _D65)),  # BT.601, 525 lines
    8: ((0.681, 0.319, 0.243, 0.692, 0.145, 0.049), _ILLUMINANT_C),  # generic film
    9: ((0.708, 0.292, 0.170, 0.797, 0.131, 0.046), _D65),  # BT.2020
    11: (_P3, (0.314, 0.351)),  # DCI-P3
    12: (_P3, _D65),  # Display P3
    22: ((0.630, 0.340, 0.295, 0.605, 0.155, 0.077), _D65),  # EBU 3213
}
# H.273 table 3. Encoders label sRGB samples with the BT.709 family's codes too.
_SRGB_TRANSFER_CODES = (0, 1, 2, 6, 7, 11, 12, 13, 14, 15)
_GAMMA_BY_TRANSFER_CODE = {4: 2.2, 5: 2.8, 8: 1.0}
_PQ_TRANSFER_CODE = 16
_HLG_TRANSFER_CODE = 18
_LUMINANCE_WEIGHTS = np.array([0.2627, 0.6780, 0.0593], np.float32)  # BT.2100


class Cicp(NamedTuple):
    primaries: int
    transfer: int
    is_full_range: bool = True  # HEIC and AVIF decoders expand a narrow range themselves

    @property
    def is_srgb(self) -> bool:
        has_srgb_codes = self.primaries in _SRGB_PRIMARIES_CODES and self.transfer in _SRGB_TRANSFER_CODES
        return has_srgb_codes and self.is_full_range


def validate_cicp(cicp: Cicp, name: str) -> None:
    transfer_codes = (*_SRGB_TRANSFER_CODES, *_GAMMA_BY_TRANSFER_CODE, _PQ_TRANSFER_CODE, _HLG_TRANSFER_CODE)
    if cicp.primaries not in _PRIMARIES or cicp.transfer not in transfer_codes:
        raise DynalensError(
            f"{name} has an unsupported color space (CICP primaries {cicp.primaries}, "
            f"transfer {cicp.transfer}); export it as sRGB."
        )


def convert_cicp_to_srgb(image: Image.Image, cicp: Cicp) -> Image.Image:
    """Little CMS converts the primaries, and clips colors outside sRGB's gamut."""
    from imagecodecs import CMS, cms_profile, cms_transform

    signal: FloatArray = np.asarray(image.convert("RGB"), np.float32)
    signal = signal / 255 if cicp.is_full_range else ((signal - 16) / 219).clip(0, 1)
    gamma = _GAMMA_BY_TRANSFER_CODE.get(cicp.transfer)
    if cicp.transfer in (_PQ_TRANSFER_CODE, _HLG_TRANSFER_CODE):
        nits = _decode_pq(signal) if cicp.transfer == _PQ_TRANSFER_CODE else _decode_hlg(signal)
        signal = _apply_tone_curve(nits / REFERENCE_WHITE_NITS)
        gamma = 1.0
    primaries, white_point = _PRIMARIES[cicp.primaries]
    profile = cms_profile(
        "rgb",
        primaries=primaries,
        whitepoint=white_point,
        gamma=gamma,
        transferfunction=None if gamma else "srgb",
    )
    srgb = cms_transform(signal, profile, cms_profile("srgb"), intent=CMS.INTENT.RELATIVE_COLORIMETRIC)
    return Image.fromarray((srgb.clip(0, 1) * 255).round().astype(np.uint8))


def _decode_pq(signal: FloatArray) -> FloatArray:
    """BT.2100's PQ EOTF, in nits."""
    power = signal ** (32 / 2523)
    return 10_000 * ((power - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)


def _decode_hlg(signal: FloatArray) -> FloatArray:
    """BT.2100's HLG EOTF on the 1,000-nit reference display, whose system gamma is 1.2."""
    logarithmic = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene_light = np.where(signal <= 0.5, signal**2 / 3, logarithmic)
    return 1000 * scene_light * (scene_light @ _LUMINANCE_WEIGHTS)[..., None] ** 0.2


def _apply_tone_curve(linear: FloatArray) -> FloatArray:
    """Extended Reinhard: maps the peak luminance to 1, and is the identity if the peak is at most 1."""
    luminance = (linear @ _LUMINANCE_WEIGHTS)[..., None]
    peak = max(1.0, float(np.percentile(luminance, PEAK_PERCENTILE)))
    return linear * ((1 + luminance / peak**2) / (1 + luminance))
