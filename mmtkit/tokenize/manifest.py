"""What a saved pipeline's `pipeline.json` holds."""

from mmtkit.core.settings import Settings


class Manifest(Settings):
    format_version: int
    steps: list[dict[str, str]]
    protected: list[str]
