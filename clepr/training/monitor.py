"""The figures of the curves. True labels reach only this, and it hands nothing back to the method."""

import numpy as np

from clepr.data.images import Images
from clepr.data.prepared import Prepared
from clepr.evaluation.label_quality import label_figures, true_label_figures
from clepr.evaluation.protocol import rows_to_score
from clepr.evaluation.ranking import score_rows
from clepr.methods.base import Labelling, Method
from clepr.training.engine import Engine
from clepr.training.loop import Row


class CurveMonitor:
    def __init__(
        self,
        data: Prepared,
        engine: Engine,
        curve_images: int | None,
        pseudo_labels: bool,
        trained_rows: np.ndarray | slice = slice(None),
    ) -> None:
        self.engine, self.pseudo_labels = engine, pseudo_labels
        self.identities = data.split("train").identities[trained_rows]
        self.rows = rows_to_score(data.manifest, curve_images) if data.has_test else np.arange(0)
        self.manifest = data.manifest.iloc[self.rows]
        if len(self.rows):
            first = self.rows[0]
            self.images, self.rows = Images(data.pixels[first:], engine.device), self.rows - first
            engine.keep_on_device(self.images)

    def __call__(self, method: Method, epoch: int, labelling: Labelling, previous: np.ndarray) -> Row:
        row = dict(labelling.figures)
        if self.pseudo_labels:
            row |= label_figures(labelling.labels, method.task.target.sightings.cameras, previous)
            row |= true_label_figures(labelling.labels, self.identities)
        settings = method.settings
        if len(self.rows) and ((epoch + 1) % settings.score_every == 0 or epoch + 1 == settings.epochs):
            embeddings = self.engine.embed(method.current(), self.images, self.rows).cpu().numpy()
            scores = score_rows(self.manifest, embeddings).in_percent()
            row |= {"mAP": scores["mAP"], "rank1": scores["rank1"], "scored_images": len(self.rows)}
        return row
