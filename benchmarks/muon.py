"""One optimiser step on Transformer-Tiny's matrices: torch's Muon, and our stacked one.

python benchmarks/muon.py
"""

import torch
from timing import race

from mmtkit.models.networks import Sizes, Transformer, TransformerSettings
from mmtkit.models.training.optimizers import StackedMuon

network = Transformer(TransformerSettings(), Sizes(10_000, 10_000, joint_vocabulary=True))
matrices = [module.weight for module in network.modules() if isinstance(module, torch.nn.Linear)]
for matrix in matrices:
    matrix.grad = torch.randn_like(matrix)
race(
    {
        "torch.optim.Muon": torch.optim.Muon(matrices, 0.01).step,
        "stacked, bfloat16": StackedMuon(matrices, 0.01, 0.1, torch.bfloat16).step,
        "stacked, float32": StackedMuon(matrices, 0.01, 0.1, torch.float32).step,
    },
    rounds=20,
)
