"""The figures that show the images themselves: matches, groups and feature maps."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from clepr.data.prepared import Prepared
from clepr.evaluation.protocol import pairs_to_score, row_of
from clepr.evaluation.results import score_features
from clepr.models.feature_file import read_features
from clepr.models.model_file import read_model
from clepr.report.results import Result
from clepr.report.sheets import Tile, sheet
from clepr.report.site import Site, counted, read_site
from clepr.report.style import BLUE, GREY, RED, Drawing, panels

QUERIES, MATCHES = 3, 10
GROUPS, MEMBERS = 5, 14
STAGES, CHANNELS = 5, 3


def picture_figures(result: Result, data: Prepared) -> Iterator[Drawing]:
    if data.has_test:
        yield _ranked_matches(result, data)
    yield from _groups(read_site(data, result.folder / "groups.csv"))
    yield _feature_maps(result, data.pixels[0])


def _ranked_matches(result: Result, data: Prepared) -> Drawing:
    query, gallery = data.split("query"), data.split("gallery")
    folder = result.folder / "features"
    asked, offered = (read_features(folder / f"{split}.npz").embeddings for split in ("query", "gallery"))
    pairs = pairs_to_score(query.manifest, gallery.manifest)
    precisions = (
        pd.Series(score_features(data, folder).average_precisions).dropna().sort_values(ascending=False, kind="stable")
    )
    rows = []
    for word, chosen in (("Good", precisions[:QUERIES]), ("Bad", precisions[QUERIES:][-QUERIES:])):
        for row, precision in chosen.items():
            ranking = np.argsort(-offered @ asked[row], kind="stable")
            ranking = ranking[~np.isin(ranking, row_of(pairs.ignored, row))][:MATCHES]
            true = row_of(pairs.true, row)
            tiles = [Tile(gallery.pixels[hit], *(("✓", BLUE) if hit in true else ("✗", RED))) for hit in ranking]
            rows.append(
                (
                    f"{word} query: average precision {100 * precision:.0f}%",
                    [Tile(query.pixels[row], "query", GREY), *tiles],
                )
            )
    return Drawing(
        "matches", "The first matches of the best and the worst queries. ✓ is the same identity.", sheet(rows)
    )


def _groups(site: Site) -> Iterator[Drawing]:
    count = site.images.group.max() + 1

    def row(group: int) -> tuple[str, list[Tile]]:
        members = site.images[site.images.group == group].sort_index()
        counts = {"image": len(members), "camera": len(set(members.camera) - {""})}
        title = f"Group {group}: " + ", ".join(counted(number, noun) for noun, number in counts.items() if number)
        return title, [Tile(site.pixels[member]) for member in members.index[:MEMBERS]]

    caption = f"The largest of {count:,} groups. Each row should show one identity; look-alikes merge here first."
    yield Drawing("largest_groups", caption, sheet([row(group) for group in range(min(GROUPS, count))]))
    if count > GROUPS:
        chosen = sorted(np.random.default_rng(0).permutation(np.arange(GROUPS, count))[:GROUPS])
        yield Drawing("random_groups", "Groups taken at random.", sheet(list(map(row, chosen))))


@torch.no_grad()
def _feature_maps(result: Result, image: np.ndarray) -> Drawing:
    encoder = read_model(result.folder / "model.safetensors").encoder.eval()
    pixels = torch.tensor(image)[None]
    if hasattr(encoder.backbone, "forward_intermediates"):
        stages = encoder.backbone.forward_intermediates(encoder.normalised(pixels), intermediates_only=True)
        if encoder.is_cut:  # timm repeats the last maps in place of each stage that was cut off
            stages = stages[: encoder.early_stages[-1] + 1]
    else:
        stages = [encoder.maps(pixels)[0]]
    shown = np.unique(np.linspace(0, len(stages) - 1, STAGES).round().astype(int))
    aspect = image.shape[0] / image.shape[1]
    figure, grid = panels(1 + CHANNELS, 1 + len(shown), 1.35, min(1.35 * aspect, 1.7))
    for axes in grid.flat:
        axes.axis("off")
    grid[0, 0].imshow(image)
    grid[0, 0].set_title("Image")
    for column, stage in enumerate(shown, 1):
        maps = stages[stage][0]
        liveliest = maps.flatten(1).var(1, correction=0).argsort(descending=True)[:CHANNELS]
        for axes, values in zip(grid[:, column], [maps.abs().mean(0), *maps[liveliest]], strict=False):
            axes.imshow(values.numpy(), cmap="viridis")
        grid[0, column].set_title(f"Stage {stage}\n{'×'.join(map(str, maps.shape))}")
    caption = "Feature maps (CLEPR's Fig. 3): each stage's mean activation, and below it the channels that vary most."
    return Drawing("feature_maps", caption, figure)
