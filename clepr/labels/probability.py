"""From clues to the probability that two rows show the same one.

`python -m benchmarks.fit_probabilities` writes coefficients.json, and docs/answers.md says on which sets.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

LIKELY = 0.5
DECIMALS = 4  # users get no more, so that what a CSV shows is what was compared with LIKELY
COEFFICIENTS = Path(__file__).with_name("coefficients.json")
MOST_WITH_TOO_FEW = 0.3  # the highest probability where too few strangers show what one looks like
LEAST_SCORE, CAP_SLOPE = 2.3, 2.5  # in spreads, and in log-odds for each spread
type Question = Literal["search", "identify", "group", "regroup"]
type Clues = dict[str, Tensor]


@dataclass(frozen=True)
class Calibration:
    """What a site's labelled training images add to the log-odds of `search`. A model file holds it."""

    shift: float = 0.0

    def to_json(self) -> dict[str, Any] | None:
        return {"shift": self.shift} if self.shift else None

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> "Calibration":
        return cls(float(stored["shift"])) if stored else cls()


def log_odds(question: Question, clues: Clues) -> Tensor:
    """A network with one small hidden layer. A clue counts as no more extreme than those that it was fitted to."""
    names, layers = coefficients(question)
    values = torch.stack([clues[name] for name in names], -1).clamp(layers["lowest"], layers["highest"])
    fitted = torch.tanh(values @ layers["weights"] + layers["biases"]) @ layers["output"] + layers["bias"]
    # However strange the set is to the network, a pair that is hardly nearer than strangers is not likely.
    return torch.minimum(fitted, CAP_SLOPE * (clues["score"] + clues["times"] - LEAST_SCORE))


@cache
def coefficients(question: Question) -> tuple[list[str], dict[str, Tensor]]:
    stored = json.loads(COEFFICIENTS.read_bytes())[question]
    return stored.pop("clues"), {name: torch.tensor(values) for name, values in stored.items()}
