"""The steps that pre-train, and that train and judge each kind of translator."""

from pathlib import Path
from typing import Literal, NamedTuple

from mmtkit import features, models
from mmtkit.analysis import Table, number
from mmtkit.core import InputError, Provenance
from mmtkit.core.errors import blamed_on
from mmtkit.core.outputs import StrPath
from mmtkit.models import Recipe
from mmtkit.models.networks import TransformerSettings
from mmtkit.studies.evaluation import Evaluation
from mmtkit.studies.papers.hirasawa.config import TransferConfig
from mmtkit.studies.papers.hirasawa.corpora import Data, TransferData
from mmtkit.studies.results import Done, Findings, is_stale, marked
from mmtkit.studies.runner import Study
from mmtkit.studies.runs import Run
from mmtkit.studies.steps import Step
from mmtkit.studies.training import Trained, Workshop
from mmtkit.tokenize import LEARNED_BPE

Objective = Literal["tlm", "vtlm"]

_SIZE = ("dim", "feed_forward_dim", "activation", "heads", "encoder_layers", "decoder_layers")
# The preset default changes these with the corpus's size, and the preset pretraining does not.
_PLAIN_LAYERS = TransformerSettings().model_dump(include={"norm", "activation", "feed_forward_dim"})


class Row(NamedTuple):
    """A kind of translator."""

    multimodal: bool
    objective: Objective | None = None  # of the pre-training that it starts from
    in_domain_merges: int | None = None  # its own source BPE and whole target words
    adapt_min_count: int | None = None

    @property
    def model(self) -> str:
        """As the paper names it, such as MMT (VTLM)."""
        name = "MMT" if self.multimodal else "NMT"
        return f"{name} ({self.objective.upper()})" if self.objective else name

    @property
    def segmentation(self) -> str:
        if self.in_domain_merges:
            return "in-domain"
        return "adapted" if self.adapt_min_count else "general"


class TransferModels:
    def __init__(self, config: TransferConfig, out: StrPath, device: str) -> None:
        self.config, self.study = config, Study(out)
        self.workshop = Workshop(self.study, config, device)
        self.data = TransferData(self.workshop, config)
        self.evaluation = Evaluation(self.workshop, config)
        self._pretrained: dict[tuple[str, int], Trained] = {}
        self._runs: dict[str, Run] = {}
        self._first_size: tuple[Row, dict[str, int]] | None = None

    def runs(self, row: Row, data: Data) -> list[Run]:
        """One for each seed, added once."""
        parts = [row.segmentation, row.objective, "mmt" if row.multimodal else "nmt"]
        names = {
            seed: f"{data.name}/{'-'.join(filter(None, parts))}/{seed}"
            for seed in self.config.seeds
        }
        for seed, name in names.items():
            if name not in self._runs:
                model = self._translator(f"train/{name}", row, data, seed)
                self._runs[name] = self.evaluation.add(name, model)
                self._check_size(row, model)
        return [self._runs[name] for name in names.values()]

    def _check_size(self, row: Row, model: Trained) -> None:
        """Or the table would credit pre-training with what a larger network did."""
        size = {key: getattr(model.recipe.model, key) for key in _SIZE}
        first, first_size = self._first_size = self._first_size or (row, size)
        for key in _SIZE:
            if size[key] != first_size[key]:
                raise InputError(
                    f"{first.model} has model.{key} {first_size[key]}, and {row.model} has "
                    f"{size[key]}. Give translator and pretraining networks of one size."
                )

    def _translator(self, name: str, row: Row, data: Data, seed: int) -> Trained:
        config, arch = self.config, "concat" if row.multimodal else "transformer"
        system = config.translator.system(arch, images=row.multimodal)
        init, options = None, {}
        if row.objective:
            init = self._pretraining(row.objective, seed)
            if row.multimodal and init.store:
                self._check_same_features(init.store)
            system = config.fine_tuning.system(arch, images=row.multimodal, under=system)
            options = {
                "cross_attention": config.cross_attention,
                "adapt_min_count": row.adapt_min_count,
            }
        elif row.in_domain_merges:
            words = self.data.word_steps
            steps = words | {config.src: [*words[config.src], LEARNED_BPE]}
            text = {"text.merges": row.in_domain_merges, "text.joint_vocabulary": False}
            system = system.model_copy(update={"steps": steps, "settings": system.settings | text})
        else:
            system = system.model_copy(update={"steps": self.data.general_steps})
        with blamed_on(f"{row.segmentation} {row.model}"):
            return self.workshop.add_training(
                name,
                system,
                seed,
                self.data.languages,
                data.prefixes,
                self.data.valid,
                pairs=data.pairs,
                init=init,
                init_options=options,
                defaults=None if init or system.preset else _PLAIN_LAYERS,
            )

    def _pretraining(self, objective: Objective, seed: int) -> Trained:
        if (objective, seed) not in self._pretrained:
            config, data = self.config, self.data
            system = config.pretraining.system(objective, images=objective == "vtlm")
            own = {"steps": data.general_steps, "features": config.general.features}
            general, valid = data.general, data.general_valid
            with blamed_on(f"pretraining {objective}"):
                self._pretrained[objective, seed] = model = self.workshop.add_training(
                    f"pretrain/{objective}/{seed}",
                    system.model_copy(update=own),
                    seed,
                    data.languages,
                    general.prefixes,
                    valid,
                    kind="pretraining",
                    pairs=general.pairs,
                )
                if model.store:
                    data.check_general_images(model.store)
                    self._check_labels(model.recipe, model.store)
        return self._pretrained[objective, seed]

    def _check_same_features(self, general: Path) -> None:
        task, extract = self.workshop.materials.store, self.config.extract
        if task is None or task == general:
            return
        theirs = features.open_store(general).info.provenance
        if extract:
            chosen = extract.model_dump(include={"size", "fit"}, exclude_none=True)
            ours = Provenance(extract.extractor, None, chosen)
        else:
            ours = features.open_store(task).info.provenance
        if conflicts := theirs.conflicts(ours):
            raise InputError(f"general.features differ from the task's: {', '.join(conflicts)}.")

    def _check_labels(self, recipe: Recipe, store: Path) -> None:
        """Now, and not after hours of other trainings."""
        extract = self.config.extract
        if not (extract and self.study.maker_of(store)):
            recipe.check_labels(features.open_store(store).info, f"the store {store}")
        elif extract.extractor != "detr" and recipe.model.needs_labels:
            raise InputError(f"VTLM needs the labels of detr, and {extract.extractor} gives none.")

    @property
    def pretraining_steps(self) -> list[Step]:
        return [model.step for model in self._pretrained.values()]

    def pretraining_findings(self, done: Done) -> Findings:
        """How well each pre-training fills in its validation set."""
        summaries = {
            (objective, seed, is_stale([model.step], done)): models.read_summary(model.step.folder)
            for (objective, seed), model in self._pretrained.items()
            if model.step in done
        }
        rows = [
            [
                marked(objective.upper(), stale=stale),
                number(seed, "d"),
                *(number(found[f"{kind}_perplexity"], ".2f") for kind in ("valid", "frequency")),
                *(number(found.get(f"{k}_region_accuracy"), ".1%") for k in ("valid", "frequency")),
            ]
            for (objective, seed, stale), found in summaries.items()
        ]
        header = ["Objective", "Seed", "Perplexity", "by frequency", "Region accuracy", "commonest"]
        note = "Of masked tokens and regions of the validation set, beside guessing by frequency."
        results = {
            marked(f"{objective}/{seed}", stale=stale): found
            for (objective, seed, stale), found in summaries.items()
        }
        return Findings({"Pre-training": Table(header, rows, note)}, {"pretraining": results})
