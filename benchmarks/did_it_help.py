"""How well the check that needs no labels follows the true mAP.

Run `python -m benchmarks.did_it_help PROJECT [MODEL ...]` on a finished project of `--preset quick` whose target has
labels in every split. It makes better and worse models from the project's own, by fitting the last layer to right and
wrong clusters, and gives each one's verdict beside its mAP on the test split. `true pairs` is the score that
the check would give if it had the held-out images' labels. Each MODEL is judged too, which is fair only if
it was not trained on the images that the project holds out.
"""

from collections.abc import Iterator
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import torch
import typer
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn import functional as F

from clepr.common.command import keep_freed_memory
from clepr.data.prepared import Prepared
from clepr.evaluation.protocol import rows_to_score
from clepr.evaluation.ranking import score_rows
from clepr.evaluation.sure_pairs import SurePairs
from clepr.evaluation.verdict import judge, with_second_opinion
from clepr.labels.debiasing import centred_per_camera, discriminants, whitening
from clepr.models.encoder import Encoder
from clepr.models.model_file import read_model
from clepr.settings.params import read_params
from clepr.stages import paths
from clepr.training.check import images_to_look_at, set_exam
from clepr.training.engine import Engine
from clepr.training.held_out import held_out
from clepr.training.runs import pretrained_encoder

FITTED_IMAGES, TEST_IMAGES, COMPONENTS = 2000, 1000, 512


def wrongly_linked(identities: np.ndarray, cameras: np.ndarray, share: float) -> np.ndarray:
    """In each camera but the first, that share of the identities is given the label of another."""
    rng, labels = np.random.default_rng(0), identities.copy()
    for camera in range(1, cameras.max() + 1):
        names = np.arange(identities.max() + 1)
        swapped = rng.permutation(names)[: round(share * len(names))]
        names[swapped] = rng.permutation(swapped)
        labels[cameras == camera] = names[identities[cameras == camera]]
    return labels


def last_layers(features: Tensor, identities: np.ndarray, cameras: np.ndarray) -> Iterator[tuple[str, Tensor]]:
    """Matrices for the centred `features`."""
    basis = torch.svd_lowrank(features, min(COMPONENTS, *features.shape))[2]
    reduced = features @ basis
    forced = KMeans(max(len(set(identities)) // 8, 6), n_init=1, random_state=0)
    clusterings = {
        "true labels": identities,
        "half the links wrong": wrongly_linked(identities, cameras, 0.5),
        "all links wrong": wrongly_linked(identities, cameras, 1),
        "forced clusters": forced.fit_predict(centred_per_camera(reduced[:, :64], cameras).numpy()),
    }
    for name, labels in clusterings.items():
        for strength, dimensions in (0.7, 96), (0.99, 32), (0.99, 8), (0.99, 3):
            whitener = whitening(reduced, torch.from_numpy(labels).long(), strength)
            yield f"{name}, {dimensions} dimensions", basis @ discriminants(reduced, whitener, dimensions)


def true_pairs(sure: SurePairs, identities: np.ndarray, is_asked: np.ndarray) -> SurePairs:
    """What a check with labels would use: each asked image, and the first of its identity in another view."""
    queries = np.flatnonzero(is_asked)
    is_true = (identities[queries, None] == identities) & (sure.views[queries, None] != sure.views)
    queries, is_true = queries[is_true.any(1)], is_true[is_true.any(1)]
    true_passes = -np.sort(-np.where(is_true, sure.passes, -1))[:, : is_true.sum(1).max()]
    return replace(sure, queries=queries, partners=is_true.argmax(1), sure_passes=true_passes)


def compare(target: Prepared, others: dict[str, Encoder]) -> pd.DataFrame:
    """In a project's folder. The first row is the network that it started from."""
    run = read_params(paths.PARAMS)
    engine, is_held_out = Engine(run), held_out(run, target)
    start = pretrained_encoder(run, paths.PRETRAINED, 0, target.size)
    own = read_model(paths.MAIN / "model.safetensors").encoder
    if not (exam := set_exam(engine, target, is_held_out, start, run.seed)):
        raise typer.BadParameter("The target is too small to be checked.")
    looked_at, is_asked = images_to_look_at(target, is_held_out, run.seed)
    sure, true = exam.pairs, true_pairs(exam.pairs, target.identities[looked_at], is_asked)
    tested = rows_to_score(target.manifest, TEST_IMAGES)
    second = exam.picked_with(engine, start).pairs
    parts = looked_at[sure.rows], looked_at[second.rows], looked_at[true.rows], tested
    images, needed = engine.images(target), np.unique(np.concatenate(parts))

    named = {"before": start, "the project's": own} | others
    models = {name: engine.embed(encoder, images, needed).cpu() for name, encoder in named.items()}
    own.without_last_layer()
    by_identity = np.argsort(target.split("train").identities, kind="stable")
    fitted = by_identity[~is_held_out[by_identity]][:FITTED_IMAGES]
    features, bare = (engine.embed(own, images, rows).cpu() for rows in (fitted, needed))
    centre, known = features.mean(0), (target.identities[fitted], target.sightings.cameras[fitted])
    torch.manual_seed(0)
    for name, matrix in last_layers(features - centre, *known):
        models[name] = F.normalize((bare - centre) @ matrix)

    split = {name: [each.numpy()[np.searchsorted(needed, part)] for part in parts] for name, each in models.items()}
    rows, before, before_second = [], sure.scores(split["before"][0]), second.scores(split["before"][1])
    for name, (of_sure, of_second, of_true, of_test) in split.items():
        verdict = judge(before, sure.scores(of_sure), exam.asked, start.texture is not None)
        if not start.texture:
            verdict = with_second_opinion(
                verdict, partial(judge, before_second, second.scores(of_second), exam.asked, False)
            )
        on_test, on_true = score_rows(target.manifest.iloc[tested], of_test).mAP, true.scores(of_true).mean()
        rows.append({"name": name, "mAP": 100 * on_test, "true pairs": 100 * on_true} | verdict.to_json())
    return pd.DataFrame(rows).drop(columns="model").round(1)


def main(project: Path, models: Annotated[list[Path] | None, typer.Argument()] = None) -> None:
    keep_freed_memory()
    others = {str(path): read_model(path).encoder for path in models or []}
    with chdir(project):
        table = compare(paths.sets_of(read_params(paths.PARAMS))[1], others)
    print(table.to_string(index=False))
    if "after" in table:
        print(f"\nRank correlation of `after` with mAP: {table.mAP.corr(table.after, method='spearman'):.2f}\n")
    truth = pd.cut(table.mAP[1:] - table.mAP[0], [-100, -10, 0, 10, 100], right=False).rename("change in mAP")
    print(pd.crosstab(truth, table.verdict[1:]))


if __name__ == "__main__":
    typer.run(main)
