"""Our own method: Cluster Contrast that knows where and when each image was taken. See docs/camera-contrast.md."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clepr.common.progress import log, track
from clepr.data.images import Images
from clepr.labels.clustering import require_clusters
from clepr.labels.debiasing import blended, centred_per_camera, class_means, discriminants, supported_share, whitening
from clepr.labels.identities import camera_labels
from clepr.labels.partitions import passes_by_track, renumbered
from clepr.labels.passes import counted_frames, evidence_of_passes, find_passes, has_repeats
from clepr.methods.base import Batch, Labelled, Labelling, Needs, Task
from clepr.methods.builtin.cluster_contrast import ClusterContrast, ClusterContrastSettings
from clepr.methods.losses import proxy_contrast
from clepr.methods.memory import follow_mean
from clepr.models.batchnorm import with_own_batchnorms
from clepr.models.encoder import Encoder
from clepr.settings.fields import setting, share
from clepr.settings.methods import Training

FEWEST_FOR_STATISTICS, IMAGES_FOR_STATISTICS = 64, 256  # of one camera
TEXTURE_DIMENSIONS, IMAGES_FOR_TEXTURE = 768, 4096
FIRST_ROUNDS, LATER_ROUNDS = 8, 2  # of clustering and fitting to the clusters, in the first epoch and in each other
LABELLING_DIMENSIONS = 96
SHIPPED_EMPHASIS = 0.2  # labelling has none, because it would draw look-alikes together for good
TRAINED_WHITENING = 0.7  # of the strength: a network has learnt its clusters, and new images vary more than they do
FIRST_TIME_WEIGHT, TIME_WEIGHT = 0.07, 0.11  # cosines spread more widely among the discriminants
LEAST_KEPT_SHARE = 0.1
OF_STEPS_ALONE = {*Training.model_fields, "first_stage_learns", "temperature", "momentum"} - {
    "epochs",
    "steps",
    "score_every",
}
OF_STEPS_ALONE |= {"proxy_weight", "proxy_temperature", "proxy_negatives"}
SMALL_NETWORK = {"lr": 1.2e-3, "k1": 12, "k2": 3, "stripes": 4, "texture_share": 0.5, "proxy_weight": 1.5}
CPU = SMALL_NETWORK | {"last_stage": False, "first_stage_learns": False, "dimensions": 96, "pad": 5}


class CameraContrastSettings(ClusterContrastSettings):
    steps: int = setting(200, "steps an epoch; 0: only the last layer is fitted", at_least=0)
    enlargement: float = setting(1.0, "of each image's sides; the work grows with its square", at_least=1, at_most=4)
    last_stage: bool = setting(True, "keep the backbone's last stage, the dearest")
    first_stage_learns: bool = setting(True, "train the backbone's first stage too")
    stripes: int = setting(2, "horizontal parts that are pooled apart", at_least=1, at_most=8)
    texture_share: float = setting(0.2, "of the embedding, read from early stages; 0: none", at_least=0, below=1)
    camera_k1: int = setting(5, "neighbours within the camera; k1 counts those across", at_least=1)
    camera_k2: int = setting(4, "most neighbours averaged within the camera", at_least=1)
    camera_statistics: bool = setting(True, "label with each camera's own BatchNorm statistics")
    first_linked: float = share(0.15, "of the matches between cameras' groups, merged in the first epoch")
    last_linked: float = share(0.8, "and in the last")
    drop_one_camera: bool = setting(True, "leave out clusters that only one camera saw")
    proxy_weight: float = setting(0.5, "of the loss on (cluster, camera) proxies", at_least=0)
    proxy_temperature: float = setting(0.07, "of that loss", above=0)
    proxy_negatives: int = setting(50, "hardest proxies of other clusters", at_least=1)
    whitening: float = setting(0.9, "strength of the whitening within clusters; 0: none", at_least=0, below=1)
    dimensions: int = setting(512, "of the shipped embedding, at most; needs whitening", at_least=2)


class CameraContrast(ClusterContrast):
    title = "Camera Contrast"
    keeps_the_better = True
    settings: CameraContrastSettings
    passes: Tensor  # of each image; see clepr/labels/passes.py
    repeats: Tensor  # whether a camera usually holds an identity in several passes
    defaults = ClusterContrast.defaults | {"decay_epochs": [], "warmup_epochs": 1, "anneal": 0.3, "jitter": 0.2}
    defaults |= {"k1": 20, "k2": 4, "radius": 0.5}
    presets = {
        "demo": SMALL_NETWORK | {"dimensions": 128},
        "quick": CPU | {"epochs": 1, "steps": 0},
        "cpu": CPU | {"epochs": 6, "steps": 200, "enlargement": 1.5},
    }

    def __init__(self, settings: CameraContrastSettings, task: Task) -> None:
        share, passes = settings.texture_share, passes_by_track(task.target.sightings)
        dimensions = min(TEXTURE_DIMENSIONS, len(counted_frames(passes)) // 2) if share else 0
        head = {"stripes": settings.stripes, "texture_dimensions": dimensions, "texture_share": share}
        head["enlargement"] = settings.enlargement
        super().__init__(settings, task, **head, **({} if settings.last_stage else {"last_stage": False}))
        self.earlier_layer: Tensor | None = None
        if task.earlier and task.earlier.encoder.whitening:
            self.encoder = task.earlier.encoder
            self.earlier_layer = self.encoder.without_last_layer()
        if not settings.first_stage_learns:
            self.encoder.freeze_first_stage()
        self.sightings = task.target.sightings
        # The first labelling finds these two, and a resumed run must keep them.
        self.register_buffer("passes", torch.from_numpy(passes).to(self.device))
        self.register_buffer("repeats", torch.tensor(True, device=self.device))
        if not task.is_resumed and self.earlier_layer is None:
            rows = self.counted()[:IMAGES_FOR_TEXTURE]
            task.engine.fit_texture(self.encoder, Images(task.target.pixels[rows], self.device, self.sightings[rows]))

    def counted(self) -> np.ndarray:
        """The rows that labelling looks at: all stills, and a few frames of each longer pass."""
        return counted_frames(self.passes.cpu().numpy())

    def embed(self, rows: np.ndarray) -> Tensor:
        """Each camera's images, through BatchNorm statistics of that camera alone."""
        engine, images = self.task.engine, self.task.target
        if not self.settings.camera_statistics:
            return engine.embed(self.encoder, images, rows)
        cameras, counted = self.sightings.cameras, self.counted()
        views = np.where(np.bincount(cameras[counted])[cameras] >= FEWEST_FOR_STATISTICS, cameras, -1)
        embeddings = torch.empty(len(rows), self.encoder.dimensions, device=self.device)
        twin = with_own_batchnorms(self.encoder)
        for view in np.unique(views):
            sample = counted[views[counted] == view][:IMAGES_FOR_STATISTICS] if view >= 0 else counted
            engine.adapt_statistics(twin, images, sample)
            places: np.ndarray = np.flatnonzero(views[rows] == view)
            embeddings[places] = engine.embed(twin, images, rows[places])
        return embeddings

    def untrained_looks(self, embeddings: Tensor) -> Tensor:
        """Before training only the texture tells identities apart."""
        is_untrained = self.encoder.texture and self.earlier_layer is None
        return embeddings[:, self.encoder.learnt_dimensions :] if is_untrained else embeddings

    def sort_into_passes(self) -> Tensor:
        """Look at every frame, for the only time in a run. Returns the embeddings of those that count from now on."""
        embeddings = self.embed(np.arange(len(self.sightings)))

        def passes_and_repeats() -> tuple[np.ndarray, bool]:
            features = centred_per_camera(self.untrained_looks(embeddings), self.sightings.cameras, self.counted())
            passes = find_passes(features, self.sightings)
            return passes, has_repeats(evidence_of_passes(features[counted_frames(passes)], self.sightings, passes))

        passes, repeats = self.task.engine.once(passes_and_repeats)
        self.passes.copy_(torch.from_numpy(passes))
        self.repeats.fill_(repeats)
        return embeddings[self.counted()]

    def centred_looks(self, epoch: int) -> Tensor:
        """What labelling goes by, for the counted rows. It also renews `embeddings`, from which the memory starts."""
        embeddings = self.embed(self.counted()) if epoch else self.sort_into_passes()
        self.embeddings = self.encoder.learnt_part(embeddings)
        looks = embeddings if epoch else self.untrained_looks(embeddings)
        return centred_per_camera(looks, self.sightings.cameras[self.counted()])

    def relabel(self, epoch: int) -> Labelling:
        settings, centred = self.settings, self.centred_looks(epoch)
        passes, counted, labels = self.passes.cpu().numpy(), self.counted(), self.labels.cpu().numpy()
        rounds = LATER_ROUNDS if epoch else FIRST_ROUNDS
        for number in track(range(rounds), "Labelling", rounds):
            features, time_weight, matrix = centred, FIRST_TIME_WEIGHT, self.earlier_layer
            if labels.max() >= 0 and settings.whitening:
                matrix = self.discriminants(centred, labels[counted], LABELLING_DIMENSIONS, is_trained=epoch > 0)
            if matrix is not None:
                features, time_weight = F.normalize(centred @ matrix, dim=1), TIME_WEIGHT
            evidence = evidence_of_passes(features, self.sightings, passes).learning_travel_times(time_weight)
            progress = 1 if epoch else number / (rounds - 1)
            share = settings.first_linked + progress * (settings.last_linked - settings.first_linked)
            labels = camera_labels(evidence, passes, bool(self.repeats), settings, share)
        require_clusters(labels[counted], centred, settings, "camera_contrast")
        if epoch == settings.epochs - 1 and (kept := (labels >= 0).mean()) < LEAST_KEPT_SHARE:
            log.warning(
                f"Only {kept:.0%} of the images are in a cluster: few identities were found twice. "
                "The model may be worse than the network that it started from."
            )
        return Labelling(labels)

    def discriminants(
        self, centred: Tensor, labels: np.ndarray, dimensions: int, is_trained: bool, emphasis: float = 0
    ) -> Tensor:
        """The matrix that keeps what tells the clusters apart."""
        codes = torch.from_numpy(labels).to(self.device)
        strength = self.settings.whitening * supported_share(codes, centred.shape[1])
        whitener = whitening(centred, codes, strength * (TRAINED_WHITENING if is_trained else 1))
        matrix = discriminants(centred, whitener, dimensions, emphasis)
        return matrix if self.earlier_layer is None else blended(centred, [matrix, self.earlier_layer], dimensions)

    def begin_epoch(self, labelling: Labelling) -> list[Labelled]:
        labels, cameras, counted = labelling.labels, self.sightings.cameras, self.counted()
        self.labels.copy_(torch.from_numpy(labels))
        proxies = renumbered(np.where(labels >= 0, labels * (cameras.max() + 1) + cameras, -1), smallest=1)
        self.proxy_of = torch.tensor(proxies, device=self.device)
        self.centres = F.normalize(class_means(self.embeddings, self.labels[counted]), dim=1)
        self.proxies = F.normalize(class_means(self.embeddings, self.proxy_of[counted]), dim=1)
        clusters = np.zeros(len(self.proxies), np.int64)
        clusters[proxies[labels >= 0]] = labels[labels >= 0]
        self.proxy_clusters = torch.tensor(clusters, device=self.device)
        return [Labelled(self.task.target, labels, self.passes.cpu().numpy())]

    def terms(self, embeddings: Tensor, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        cluster = super().terms(embeddings, batch)["loss"]
        logits = embeddings @ self.proxies.T / settings.proxy_temperature
        proxy = proxy_contrast(logits, batch.labels[:, None] == self.proxy_clusters, settings.proxy_negatives)
        return {"cluster": cluster, "proxy": proxy, "loss": cluster + settings.proxy_weight * proxy}

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        super().after_step(step)
        batch, embeddings = self.fresh
        follow_mean(self.proxies, self.proxy_of[batch.rows], embeddings, self.settings.momentum)

    def finish(self) -> dict[str, Encoder]:
        engine, images, counted = self.task.engine, self.task.target, self.counted()
        engine.adapt_statistics(self.encoder, images, counted)
        embeddings = engine.embed(self.encoder, images, counted)
        if self.settings.whitening:
            centre = embeddings.mean(0)
            embeddings -= centre
            labels, settings = self.labels[counted].cpu().numpy(), self.settings
            matrix = self.discriminants(embeddings, labels, settings.dimensions, settings.steps > 0, SHIPPED_EMPHASIS)
            self.encoder.whiten(centre, matrix)
            embeddings = F.normalize(embeddings @ matrix, dim=1)
        passes = evidence_of_passes(embeddings, self.sightings, self.passes.cpu().numpy())
        self.travel_times = passes.learning_travel_times(TIME_WEIGHT).travel_times
        if self.task.earlier:
            self.travel_times = self.travel_times.besides(self.task.earlier.travel_times)
        return super().finish()

    @classmethod
    def needs(cls, settings: CameraContrastSettings, has_source: bool) -> Needs:
        return Needs(tracks_and_times=True, last_stage=settings.last_stage, enlargement=settings.enlargement)

    @classmethod
    def unused(cls, settings: CameraContrastSettings, has_source: bool) -> dict[str, str]:
        switches = {"dimensions": "whitening", "proxy_temperature": "proxy_weight", "proxy_negatives": "proxy_weight"}
        switches |= {key: "steps" for key in OF_STEPS_ALONE if not settings.steps}
        return {key: switch for key, switch in switches.items() if not getattr(settings, switch)}
