"""A prepared training, carried out in its folder by one process or several."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.hardware import use_bfloat16
from mmtkit.core.manifests import digest
from mmtkit.core.team import Team
from mmtkit.models.inference.bound import BoundNetwork
from mmtkit.models.saving import load_weights, save_description, save_weights
from mmtkit.models.training import record
from mmtkit.models.training.data import ParallelData, image_sample
from mmtkit.models.training.objective import Objective
from mmtkit.models.training.settings import TrainingSettings
from mmtkit.models.training.trainer import Progress, Trainer
from mmtkit.models.training.validation import ValidationSet

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    model: BoundNetwork
    init: BoundNetwork | None
    objective: Objective
    pairs: ParallelData
    validation: ValidationSet
    settings: TrainingSettings
    folder: Path
    seed: int
    team: Team

    def carry_out(
        self, run: Mapping[str, Any], facts: Mapping[str, Any], *, resume: bool, force: bool
    ) -> None:
        """Leave `model` with the best weights. `run` and `facts` go into the folder's record."""
        model, network, team, identity = self.model, self.model.network, self.team, self._identity()
        own = run, identity, use_bfloat16(self.settings.precision, network.device.type)
        if any(other != own for other in team.gather(own)):
            raise InputError("The processes differ in their data, settings or precision.")
        if team.rank == 0:
            with record.claim(self.folder, run, resume=resume, force=force) as folder:
                state = record.begin(folder, run, identity)
                if team.share("summary" in state):
                    logger.info("The training in %s has already ended.", self.folder)
                    load_weights(network, folder)
                else:
                    save_description(model, folder)
                    summary = self._train(folder).summary()
                    load_weights(network, folder)
                    state["summary"] = {
                        **summary,
                        **self.validation.summary(model, self.pairs),
                        **facts,
                    }
                record.finish(folder, state)
        elif not team.share(False):
            self._train(self.folder)
        if team.size > 1:
            weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
            network.eval().load_state_dict(team.share(weights))

    def _train(self, folder: Path) -> Progress:
        return Trainer(
            self.model.network,
            self.objective,
            self.pairs,
            self.settings,
            validate=lambda network: self.validation(replace(self.model, network=network)),
            keep=lambda network: save_weights(network, folder),
            folder=folder,
            seed=self.seed,
            team=self.team,
        ).run()

    def _identity(self) -> dict[str, str]:
        """Digests that tell whether a resumed run has the data that it started with."""
        model, validation = self.model, self.validation
        sample = [
            hashlib.sha256(images.features.numpy().tobytes()).hexdigest()
            for images in image_sample(self.pairs.examples)
        ]
        return {
            "training pairs": self.pairs.fingerprint(),
            "vocabulary": digest([side.vocabulary.tokens for side in model.sides]),
            "validation pairs": digest([validation.texts, validation.image_ids]),
            "features": digest([model.provenance and asdict(model.provenance), sample]),
            "init": digest(self.init and self.init.describe()),
        }
