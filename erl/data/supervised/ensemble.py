"""A supervised population's members, as they answer together."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from erl.data.dataset import Part
from erl.data.supervised.likelihoods import Belief, log_loss
from portfolio.modules.isolation import one_thread
from portfolio.modules.network import ModuleNetwork

_CHUNK = 1024
_SHARPNESSES = 2 ** torch.linspace(-2, 2, 33)


@dataclass(frozen=True)
class Ensemble:
    """A member's `sharpness` makes it surer or less sure, and leaves its prediction as it is."""

    network: ModuleNetwork
    belief: Belief
    genomes: np.ndarray
    sharpness: np.ndarray

    @classmethod
    def calibrated(
        cls, network: ModuleNetwork, belief: Belief, genomes: np.ndarray, part: Part
    ) -> "Ensemble":
        """Mixup and smoothing leave a model too unsure, and long training too sure (Guo et al. 2017)."""
        plain = cls(network, belief, genomes, np.ones(len(genomes), np.float32))
        outputs, targets = plain.outputs(part.rows), torch.tensor(part.targets)
        sharpened = (belief.sharpened(outputs, each) for each in _SHARPNESSES)
        fits = torch.stack([belief.log_likelihoods(each, targets).sum(1) for each in sharpened])
        # Without this prior, a few rows that are all right would make a member certain.
        best = (fits - _SHARPNESSES.log()[:, None] ** 2).argmax(0)
        return replace(plain, sharpness=_SHARPNESSES[best].numpy())

    def outputs(self, rows: np.ndarray) -> Tensor:
        """`[members, rows, outputs]`, on the CPU, so that a saved model repeats its test to the bit."""
        with one_thread(), torch.no_grad():
            members, chunks = map(self.network.holding, self.genomes), torch.tensor(rows).split(_CHUNK)
            outputs = torch.stack([torch.cat([member(chunk) for chunk in chunks]) for member in members])
        return self.belief.sharpened(outputs, torch.tensor(self.sharpness))

    def log_likelihoods(self, part: Part) -> Tensor:
        """`[members, rows]`."""
        return self.belief.log_likelihoods(self.outputs(part.rows), torch.tensor(part.targets)).double()

    def scored(self, part: Part) -> dict[str, float]:
        """`mean` is the accuracy or R², and `std` its standard error. `member_log_loss` is the lowest."""
        scores = self.belief.scores(self.outputs(part.rows), torch.tensor(part.targets)).numpy()
        likelihoods = self.log_likelihoods(part)
        return {
            "mean": float(scores.mean()),
            "std": float(scores.std() / len(scores) ** 0.5),
            "log_loss": log_loss(likelihoods),
            "member_log_loss": -float(likelihoods.mean(1).max()),
        }
