"""The page, as one file that needs nothing from elsewhere."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from mmtkit import analysis
from mmtkit.core import Translator
from mmtkit.core.languages import base_language
from mmtkit.serve.examples import Example
from mmtkit.serve.limits import MAX_BODY_BYTES, MAX_TEXT_CHARACTERS


def render_page(models: Mapping[str, Translator], examples: Sequence[Example]) -> tuple[str, str]:
    """Its HTML, and the Content-Security-Policy under which only its own scripts run."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent / "page", analysis.PAGE_FILES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    data = {
        "models": [
            {"name": name, "tgt": base_language(model.tgt), "usesImages": model.uses_images}
            for name, model in models.items()
        ],
        "shortNames": list(analysis.short_names(list(models)).items()),
        "maxBytes": MAX_BODY_BYTES,
        # The report's scripts read these, and each answer fills them.
        "gateScales": [],
        "boxes": [],
    }
    html = environment.get_template("serve.html").render(
        data=data,
        src=base_language(next(iter(models.values())).src),
        examples=examples,
        reads_pictures=any(model.uses_images for model in models.values()),
        max_characters=MAX_TEXT_CHARACTERS,
    )
    (script,) = re.findall(r"<script>(.*?)</script>", html, re.S)
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{checksum}'; style-src 'unsafe-inline'; "
        "img-src 'self' data: blob:; connect-src 'self'; frame-ancestors 'none'"
    )
    return html, policy
