"""Whether adapting helped, from two models' scores on the same pairs. See docs/report.md."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy import stats

ADAPTED_MODEL = "adapted_model.safetensors"  # where it is kept when the project does not use it
CONFIDENCE = 0.95
FEWEST_PAIRS = 6
SURE_BY_CHANCE = 0.28  # the most passes that found a "sure" partner in sets with every true one taken away
TEXTURES_ADVANTAGE = 15  # points; a start that holds a texture ranks the texture's pairs well, even the wrong ones
CREDIBLE_START = 60  # a network that scores less on the texture's pairs would pick look-alikes, and win on those

Word = Literal["helped", "harmed", "too little to tell"]
OPENINGS: dict[Word, str] = {
    "helped": "Adapting helped.",
    "harmed": "Adapting did harm.",
    "too little to tell": "There is too little to tell whether adapting helped.",
}


@dataclass(frozen=True)
class Verdict:
    """As it stands under `adapting` in metrics/scores.json. Scores are from 0 to 100."""

    verdict: Word = "too little to tell"
    asked: int = 0  # passes that training did not see
    pairs: int = 0  # those of them with a sure partner
    before: float | None = None
    after: float | None = None
    margin: float | None = None  # of the change, either way
    model: Literal["adapted", "before"] = "adapted"  # which one the project uses

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @property
    def opening(self) -> str:
        return OPENINGS[self.verdict]

    @property
    def reason(self) -> str:
        if not self.asked:
            return "The check needs 100 tracks or 500 still images, and a backbone that gives its early stages."
        found = f"Of {self.asked:,} tracks or still images that training did not see, {self.pairs:,} had a sure match"
        if self.before is None:
            return f"{found}, which is too few."
        change = f"The score for finding those went from {self.before:.0f} to {self.after:.0f}"
        doubt = "" if _beats_chance(self.pairs, self.asked) else ", which chance alone could give"
        return f"{found}{doubt}. {change}, give or take {self.margin:.0f}."

    @property
    def consequence(self) -> str:
        if self.model == "before":
            return (
                "The project's model is therefore the network that it started from. "
                f"The adapted one is training/{ADAPTED_MODEL}, in the run's folder."
            )
        return "The project's model is still the adapted one." if self.verdict == "harmed" else ""

    def __str__(self) -> str:
        return f"{self.opening} {self.reason} {self.consequence}".strip()


def judge(before: np.ndarray, after: np.ndarray, asked: int, start_has_texture: bool) -> Verdict:
    """`before` and `after` hold a score from 0 to 1 for each sure pair, which `asked` passes gave."""
    pairs = len(before)
    if pairs < FEWEST_PAIRS:
        return Verdict(asked=asked, pairs=pairs)
    changes = 100 * (after - before)
    change, margin = changes.mean(), stats.t.ppf((1 + CONFIDENCE) / 2, pairs - 1) * stats.sem(changes)
    # Pairs of mere look-alikes favour a model with a texture. So they cannot show that such a model is the better,
    # but if it loses in spite of them, it is the worse.
    are_true = _beats_chance(pairs, asked)
    is_harmed = are_true and change + margin < -TEXTURES_ADVANTAGE if start_has_texture else change + margin < 0
    word: Word = "harmed" if is_harmed else "helped" if are_true and change > margin else "too little to tell"
    before_score, after_score = (round(100 * float(each.mean()), 1) for each in (before, after))
    return Verdict(word, asked, pairs, before_score, after_score, round(float(margin), 1))


def with_second_opinion(first: Verdict, ask_again: Callable[[], Verdict]) -> Verdict:
    """For a model that gained a texture. The texture's pairs flatter it, so no gain on them may hide a loss.

    `ask_again` judges on pairs that the starting network helped to pick.
    """
    if first.before is None or first.after is None or first.margin is None:
        return first
    if first.verdict == "harmed" or first.before < CREDIBLE_START or first.after - first.before > first.margin:
        return first
    second = ask_again()
    return second if second.verdict == "harmed" and _beats_chance(second.pairs, second.asked) else first


def _beats_chance(pairs: int, asked: int) -> bool:
    return bool(stats.binom.sf(pairs - 1, asked, SURE_BY_CHANCE) < 1 - CONFIDENCE)
