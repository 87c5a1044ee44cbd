"""The embeddings of tokens, which also serve as the output layer."""

import torch
from torch import Tensor, nn

from mmtkit.models.networks.base import Trainable
from mmtkit.models.networks.layers import embedding_table


class TokenTables(Trainable):
    def add_token_tables(self, dim: int, tie_output: bool, output_bias: bool = False) -> None:
        """A table is None where the target's serves, so that a saved tensor has one name."""
        sizes, vocabulary = self.sizes, self.sizes.target_vocabulary
        self.target_tokens = embedding_table(vocabulary, dim)
        self.source_tokens = (
            None if sizes.joint_vocabulary else embedding_table(sizes.source_vocabulary, dim)
        )
        self.output_tokens = None if tie_output else embedding_table(vocabulary, dim)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary)) if output_bias else None

    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        return (self.output_tokens or self.target_tokens).weight, self.output_bias
