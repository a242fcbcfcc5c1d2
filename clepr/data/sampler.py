"""Batches of a few images each of several labels."""

import random
from collections import defaultdict, deque

import numpy as np


class Sampler:
    """Draws labels in shuffled rounds, and never one label twice in a batch. Label -1 is never drawn.

    With too few labels the batch shrinks to what they can fill, in whole BatchNorm groups.
    Given each image's pass, it draws a label's passes and then a frame of each, so a long track counts once.
    """

    def __init__(
        self,
        labels: np.ndarray,
        cameras: np.ndarray,
        batch_size: int,
        per_label: int,
        group: int | None,
        seed: int,
        passes: np.ndarray | None = None,
    ) -> None:
        self.frames: dict[int, list[int]] = defaultdict(list)  # by the first frame of a pass, which stands for it
        members = defaultdict(list)
        firsts: dict[int, int] = {}
        for row, label in enumerate(labels.tolist()):
            if label >= 0:
                first = row if passes is None else firsts.setdefault(passes[row], row)
                self.frames[first].append(row)
                if first == row:
                    members[label].append(row)
        self.members = list(members.values())
        self.cameras = cameras.tolist()
        self.per_label = per_label
        size = min(batch_size, sum(1 if self._is_one_image(rows) else per_label for rows in self.members))
        self.batch_size = size - size % group if group and size > group else size
        self.rng = random.Random(seed)
        self.waiting: deque[int] = deque()

    def draw(self) -> np.ndarray:
        rows: list[int] = []
        drawn: set[int] = set()
        while len(rows) < self.batch_size:
            if not self.waiting:
                order = self.rng.sample(range(len(self.members)), len(self.members))
                self.waiting.extend(sorted(order, key=drawn.__contains__))
            label = self.waiting.popleft()
            drawn.add(label)
            rows += self._images_of(self.members[label])
        return np.array(rows[: self.batch_size])

    def _is_one_image(self, rows: list[int]) -> bool:
        return len(rows) == 1 and len(self.frames[rows[0]]) == 1

    def _images_of(self, rows: list[int]) -> list[int]:
        first = self.rng.choice(rows)
        if self._is_one_image(rows):
            return [first]
        others = [row for row in rows if self.cameras[row] != self.cameras[first]]
        others = others or [row for row in rows if row != first] or [first]
        count = self.per_label - 1
        chosen = self.rng.sample(others, count) if len(others) >= count else self.rng.choices(others, k=count)
        return [self._frame_of(row) for row in (first, *chosen)]

    def _frame_of(self, row: int) -> int:
        frames = self.frames[row]
        return self.rng.choice(frames) if len(frames) > 1 else row
