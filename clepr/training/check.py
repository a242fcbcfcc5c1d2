"""Did adapting help? Compare the networks of before and after on images that training did not see."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.data.images import Images
from clepr.data.prepared import Prepared
from clepr.evaluation.sure_pairs import SurePairs, find_sure_pairs
from clepr.evaluation.verdict import Verdict, judge, with_second_opinion
from clepr.labels.debiasing import centred_per_camera
from clepr.labels.partitions import passes_by_track
from clepr.labels.passes import counted_frames
from clepr.models.encoder import Encoder
from clepr.models.inference import place
from clepr.models.texture import principal_components
from clepr.training.engine import Engine
from clepr.training.held_out import some_passes

FRAMES_OF_A_PASS = 4
SEARCHED_SHARE, FEWEST_SEARCHED, MOST_SEARCHED = 0.25, 4096, 16_384  # of the images, for the partners
TEXTURE_DIMENSIONS = 256


@dataclass(frozen=True)
class Exam:
    """Pairs that any number of models can be scored on."""

    images: Images
    pairs: SurePairs
    is_asked: np.ndarray  # whether a partner is sought for each image
    texture: Tensor  # on the CPU

    @property
    def asked(self) -> int:
        return len(np.unique(self.pairs.passes[self.is_asked]))

    def picked_with(self, engine: Engine, start: Encoder) -> "Exam":
        """The same images, with pairs in which the `start`'s embedding has as much say as the texture."""
        sightings, looks = self.images.sightings, (self.texture, engine.embed(start, self.images).cpu())
        both = torch.cat([centred_per_camera(each, sightings.cameras) for each in looks], 1).to(engine.device)
        return replace(self, pairs=engine.once(lambda: find_sure_pairs(both, sightings, self.is_asked)))

    def scores(self, engine: Engine, encoder: Encoder) -> np.ndarray:
        return self.pairs.scores(engine.embed(encoder, self.images, self.pairs.rows).cpu().numpy())


def did_adapting_help(
    engine: Engine, target: Prepared, is_held_out: np.ndarray, before: Encoder, after: Encoder, seed: int
) -> Verdict:
    """Every process must call it, and all get the same verdict."""
    if not (exam := set_exam(engine, target, is_held_out, before, seed)):
        return Verdict()

    def verdict_on(exam: Exam) -> Verdict:
        scores = [exam.scores(engine, encoder) for encoder in (before, after)]
        return engine.once(lambda: judge(scores[0], scores[1], exam.asked, before.texture is not None))

    if before.texture or not after.texture:
        return verdict_on(exam)
    return with_second_opinion(verdict_on(exam), lambda: verdict_on(exam.picked_with(engine, before)))


def set_exam(engine: Engine, target: Prepared, is_held_out: np.ndarray, start: Encoder, seed: int) -> Exam | None:
    """The texture of the `start` picks the pairs, because either model would pick those that flatter it."""
    rows, is_asked = images_to_look_at(target, is_held_out, seed)
    if not is_asked.any():
        return None
    reader = copy.deepcopy(start)
    reader.set_head(replace(start.architecture, texture_dimensions=TEXTURE_DIMENSIONS))
    if not reader.texture:
        return None
    images = engine.images(target, rows)

    def texture_and_pairs() -> tuple[Tensor, SurePairs]:
        by_camera = np.argsort(images.sightings.cameras, kind="stable")
        means = engine.texture_means(place(reader, engine.device), images, by_camera)[np.argsort(by_camera)]
        torch.manual_seed(seed)  # the components are found by a random method, and a resumed run must agree
        components = principal_components(means, min(TEXTURE_DIMENSIONS, *means.shape))
        texture = F.normalize(means @ components)
        return texture.cpu(), find_sure_pairs(texture, images.sightings, is_asked)

    texture, pairs = engine.once(texture_and_pairs)
    return Exam(images, pairs, is_asked, texture)


def images_to_look_at(target: Prepared, is_held_out: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the target, and whether a partner is sought for each. With none held out, they are test images.

    The partners come from all the others, because a few images at random hold almost no true pairs.
    """
    is_train = (target.manifest.split == "train").to_numpy()
    rows = np.flatnonzero(is_train if is_held_out.any() else ~is_train)
    sightings = target.sightings[rows]
    is_asked = is_held_out if is_held_out.any() else some_passes(sightings, seed, share=0.25)
    frames = counted_frames(passes_by_track(sightings), FRAMES_OF_A_PASS)
    searched = np.clip(round(SEARCHED_SHARE * len(frames)), FEWEST_SEARCHED, MOST_SEARCHED)
    taken = frames[is_asked[frames] | (np.arange(len(frames)) < searched)]
    return rows[taken], is_asked[taken]
