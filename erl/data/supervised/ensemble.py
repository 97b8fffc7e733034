"""The members of a supervised population as a calibrated ensemble."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from erl.data.dataset import Part
from erl.data.supervised.likelihoods import Likelihood, log_loss
from portfolio.modules.isolation import one_thread
from portfolio.modules.network import ModuleNetwork

_CHUNK = 1024
_SHARPNESSES = 2 ** torch.linspace(-2, 2, 33)


@dataclass(frozen=True)
class Ensemble:
    """A member's `sharpness` is an inverse temperature: it changes its confidence, and not its prediction."""

    network: ModuleNetwork
    likelihood: Likelihood
    genomes: np.ndarray
    sharpness: np.ndarray

    @classmethod
    def calibrated(
        cls, network: ModuleNetwork, likelihood: Likelihood, genomes: np.ndarray, part: Part
    ) -> "Ensemble":
        """Gives each member the sharpness that fits the `part` best (temperature scaling; Guo et al. 2017).

        Mixup and label smoothing leave a model underconfident, and long training leaves it overconfident.
        """
        uncalibrated = cls(network, likelihood, genomes, np.ones(len(genomes), np.float32))
        outputs, targets = uncalibrated.outputs(part.rows), torch.tensor(part.targets)
        sharpened = (likelihood.sharpened(outputs, each) for each in _SHARPNESSES)
        fits = torch.stack([likelihood.log_likelihoods(each, targets).sum(1) for each in sharpened])
        # Without this prior, a few rows that are all predicted correctly would make a member certain.
        best = (fits - _SHARPNESSES.log()[:, None] ** 2).argmax(0)
        return replace(uncalibrated, sharpness=_SHARPNESSES[best].numpy())

    def outputs(self, rows: np.ndarray) -> Tensor:
        """`[members, rows, outputs]`, on the CPU, so that a saved model repeats its test to the bit."""
        with one_thread(), torch.no_grad():
            members, chunks = map(self.network.module_with, self.genomes), torch.tensor(rows).split(_CHUNK)
            outputs = torch.stack([torch.cat([member(chunk) for chunk in chunks]) for member in members])
        return self.likelihood.sharpened(outputs, torch.tensor(self.sharpness))

    def log_likelihoods(self, part: Part) -> Tensor:
        """`[members, rows]`."""
        return self.likelihood.log_likelihoods(self.outputs(part.rows), torch.tensor(part.targets)).double()

    def score(self, part: Part) -> dict[str, float]:
        """`mean` is the accuracy or R², `std` its standard error, and `member_log_loss` the best member's."""
        scores = self.likelihood.scores(self.outputs(part.rows), torch.tensor(part.targets)).numpy()
        log_likelihoods = self.log_likelihoods(part)
        return {
            "mean": float(scores.mean()),
            "std": float(scores.std() / len(scores) ** 0.5),
            "log_loss": log_loss(log_likelihoods),
            "member_log_loss": -float(log_likelihoods.mean(1).max()),
        }
