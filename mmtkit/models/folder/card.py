"""`README.md`: a model card in the form that the Hugging Face Hub shows."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmtkit.core import Corpus
from mmtkit.core.languages import base_language
from mmtkit.core.manifests import digest, read_json
from mmtkit.core.outputs import write_bytes
from mmtkit.models.folder.manifest import RECORD, Manifest, open_manifest

logger = logging.getLogger(__name__)

CARD = "README.md"

_LAST_LINE = "<!-- mmtkit wrote this card, and replaces it only while it is unedited: {} -->\n"


def corpus_names(corpus: Corpus) -> list[str]:
    """Each with the folder around it and no more, so that a card shows nobody's home folder."""
    files = (Path(str(path).removesuffix(".gz")) for path in corpus.files)
    prefixes = dict.fromkeys(path.with_suffix("") for path in files)
    return [p.name if p.parent == Path.home() else f"{p.parent.name}/{p.name}" for p in prefixes]


def write_card(folder: Path) -> None:
    """From the folder's own files. A README.md that its user wrote or edited stays."""
    path = folder / CARD
    if path.exists() and not _is_unedited(path.read_text("utf-8", errors="replace")):
        logger.warning(f"{path} is your own, so it stays. Check that it describes this model.")
        return
    manifest = open_manifest(folder)
    record = read_json(folder / RECORD) if (folder / RECORD).exists() else {}
    parts = [_metadata(manifest), *_introduction(manifest), _facts(manifest, record)]
    body = "\n\n".join([*parts, *_scores(record.get("summary", {})), ""])
    write_bytes(path, (body + _LAST_LINE.format(digest(body)[:16])).encode())


def _is_unedited(text: str) -> bool:
    body = text[: text.rfind("<!--")]
    return text == body + _LAST_LINE.format(digest(body)[:16])


def _kind(manifest: Manifest) -> str:
    if manifest.source is None:
        return "captioner"
    return "translator" if manifest.search is not None else "pre-trained encoder"


def _hub_base(manifest: Manifest) -> str | None:
    """A base in a folder means nothing to another reader."""
    base = manifest.base
    return base.name if base and not Path(base.name).is_absolute() else None


def _metadata(manifest: Manifest) -> str:
    tasks = {"translator": "translation", "captioner": "image-to-text"}
    values = {
        "library_name": "mmtkit",
        "language": [base_language(lang) for lang in manifest.languages.values()],
        "pipeline_tag": tasks.get(_kind(manifest), "fill-mask"),
        "base_model": _hub_base(manifest),
    }
    lines = (f"{key}: {json.dumps(value)}" for key, value in values.items() if value)
    return "\n".join(["---", *lines, "---"])  # JSON is also YAML


def _introduction(manifest: Manifest) -> list[str]:
    kind, languages = _kind(manifest), list(manifest.languages.values())
    between = " to " if kind == "translator" else " and "
    images = ""
    if manifest.features and manifest.arch != "imagination":  # which needs none to translate
        is_imported = "fit" not in manifest.features.preprocessing
        images = " --images LIST " + ("--features STORE" if is_imported else "--image-dir DIR")
    usage = {
        "translator": f"translate MODEL -i SENTENCES{images}",
        "captioner": f"caption MODEL{images}",
        "pre-trained encoder": "train --init MODEL ...",
    }
    return [
        f"# A {kind}: {between.join(map(_code, languages))}",
        "This model was saved by mmtkit, a toolkit for multimodal machine translation. "
        "Below, `MODEL` is this folder, or `hf:OWNER/NAME` once it is on the Hugging Face Hub.",
        f"```sh\nmmtkit models {usage[kind]}\n```",
    ]


def _facts(manifest: Manifest, record: Mapping[str, Any]) -> str:
    summary, facts = record.get("summary", {}), {"Architecture": _code(manifest.arch)}
    if manifest.base:
        facts["Tuned from"] = _code(_hub_base(manifest) or Path(manifest.base.name).name)
    elif "init" in summary:
        facts["Started from"] = "another saved model, whose data and terms count too"
    facts["Text"] = "already split into words" if manifest.tokenized else "raw"
    if made_by := manifest.features:
        stated = [f"{key} {value}" for key, value in made_by.preprocessing.items()]
        facts["Image features"] = ", ".join(map(_code, filter(None, [made_by.extractor, *stated])))
    if summary:
        corpora = summary.get("corpora", {})
        facts["Parameters"] = f"{summary['parameters']:,}"
        facts["Training data"] = _named(corpora.get("train"), f"{summary['pairs']:,} examples")
        facts["Validation data"] = _named(corpora.get("valid"))
        facts["Training"] = (
            f"{summary['steps']:,} steps, with the seed {record['settings']['seed']}"
        )
    else:
        facts["Training"] = "It was imported from another toolkit, whose data is not recorded."
    return "\n".join(f"- **{name}:** {value}" for name, value in facts.items() if value)


def _scores(summary: Mapping[str, Any]) -> list[str]:
    scores = {}
    if "valid_bleu" in summary:
        scores["BLEU"] = f"{summary['valid_bleu']:.2f}, {_code(summary['valid_bleu_signature'])}"
    if chosen := summary.get("valid_metric"):
        scores.setdefault(chosen["name"], f"{chosen['score']:.4g}, {_code(chosen['signature'])}")
    if "valid_perplexity" in summary:
        scores["Masked perplexity"] = f"{summary['valid_perplexity']:.2f}"
    if not scores:
        return []
    return [
        "## Scores",
        "These are on the validation data, which also chose the weights. "
        "A test set may score lower.",
        "\n".join(f"- {_code(name)}: {score}" for name, score in scores.items()),
    ]


def _named(names: list[str] | None, *more: str) -> str:
    return ", ".join([*map(_code, names or ()), *more])


def _code(text: str) -> str:
    """Users' names stay text, whatever they hold."""
    return "`" + re.sub(r"[`\s]+", " ", text).strip() + "`"
