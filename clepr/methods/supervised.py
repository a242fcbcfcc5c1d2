"""Source pre-training: cross-entropy and a batch-hard triplet loss on the true labels."""

from torch import Tensor, nn
from torch.nn import functional as F

from clepr.methods.base import Batch, Labelling, Method, Task
from clepr.methods.losses import triplet
from clepr.settings.methods import Pretrain


class Supervised(Method):
    settings: Pretrain

    def __init__(self, settings: Pretrain, task: Task) -> None:
        super().__init__(settings, task)
        assert task.source
        self.true_labels = task.source.labels
        self.encoder = task.imagenet()
        self.classifier = nn.Linear(self.encoder.dimensions, int(self.true_labels.max()) + 1, bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)

    def relabel(self, epoch: int) -> Labelling:
        return Labelling(self.true_labels)

    def forward(self, *batches: Batch) -> dict[str, Tensor]:
        (batch,) = batches
        features = batch.encode(self.encoder, 0)
        ce = F.cross_entropy(self.classifier(features.neck), batch.labels, label_smoothing=self.settings.smoothing)
        hard = triplet(features.pooled, batch.labels, self.settings.margin)
        return {"ce": ce, "triplet": hard, "loss": ce + hard}
