"""Where a training starts. That decides its tokenizers and its first weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from mmtkit.core import FeatureStore, InputError
from mmtkit.core.settings import flatten
from mmtkit.models.config import Recipe, TextSettings
from mmtkit.models.data.images import ImageInput
from mmtkit.models.data.prepare import Prepared, TokenizerPlan, prepare
from mmtkit.models.data.training_set import TrainingSet
from mmtkit.models.inference.base import TrainedModel
from mmtkit.models.networks import Sizes, Trainable
from mmtkit.models.pretrained.hub import Checkpoint
from mmtkit.models.recipe import SavedSettings
from mmtkit.models.tokenizer import SubwordTokenizer
from mmtkit.models.training.tasks import Task


class Start:
    """From nothing. `WarmStart` takes a saved model, and `PretrainedStart` one of Hugging Face."""

    model: TrainedModel | None = None  # the saved model that it starts from
    base: Checkpoint | None = None  # which the result will need, in order to be opened
    saved_settings: SavedSettings | None = None

    def __init__(self, task: Task, tokenized: bool) -> None:
        self.task, self.tokenized = task, tokenized
        self._plans: Sequence[TokenizerPlan] = ()

    def plan(self, dataset: TrainingSet, recipe: Recipe) -> None:
        """Settle how text will be split, which is quick, before any slow work."""
        self._plans = self.task.plans(dataset, recipe, self.tokenized)

    def check_features(self, store: FeatureStore) -> None:
        if self.model and self.model.images:
            self.model.images.check(store)

    def prepare(self, dataset: TrainingSet, recipe: Recipe, workers: int | None) -> Prepared:
        limit = self.task.max_tokens(recipe)
        return prepare(dataset, self._plans, recipe.text, limit, self.tokenized, workers)

    def new_network(self, recipe: Recipe, data: Prepared, images: ImageInput | None) -> Trainable:
        tokenizers = cast(list[SubwordTokenizer], data.tokenizers)
        source, target = tokenizers[0].vocabulary, tokenizers[-1].vocabulary
        sizes = Sizes(len(source), len(target), recipe.text.joint_vocabulary)
        if images:
            labels = images.require_store().info.labels
            sizes = replace(sizes, image_dim=images.dim, region_labels=len(labels))
        network = self.task.network_class(recipe.model, sizes)
        network.initialize()
        return network

    def load_into(self, network: Trainable, data: Prepared) -> dict[str, Any]:
        """Give `network` the saved model's weights. Gives what the summary is to say of that."""
        return {}

    def describe(self) -> Any:
        """It tells whether a resumed run starts where it first did."""
        return self.model and self.model.describe()


def refuse_segmenter_settings(settings: Mapping[str, Any]) -> None:
    for name, _ in flatten(settings):
        if name.removeprefix("text.") in TextSettings.of_segmenters:
            raise InputError(f"--init brings its own segmenters, so it takes no {name}.")
