"""The picture matchers by name."""

from mmtkit.core.errors import unknown_name
from mmtkit.core.protocols import PictureMatcher

MATCHERS = ("siglip2",)


def make_matcher(name: str, device: str = "auto") -> PictureMatcher:
    if name not in MATCHERS:
        raise unknown_name("picture matcher", name, MATCHERS)
    from mmtkit.features.siglip_matcher import Siglip2Matcher  # this imports torch

    return Siglip2Matcher(device)
