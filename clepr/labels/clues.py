"""The clues that a query and a match show the same one. See docs/answers.md.

A cosine alone says little: it matters how many others come as near, and whether the two have the same neighbours.
Both are read from the query's *crowd*, its nearest rows in the gallery, so the work does not grow with the gallery.
Scores are in spreads above a stranger's, so no clue depends on the network's scale.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from clepr.labels.strangers import Strangers

CROWD = 192
SHARPNESSES = (0.8, 2.5)  # of the soft maxima: the first sees dozens of neighbours, and the second the nearest few
UNSEEN = 8  # rivals that are assumed to lie just beyond a crowd, which twins may have filled
LOWEST, HIGHEST = -4.0, 24.0  # scores, so that their exponentials stay finite
TIMES_SCALE = 6.0  # spreads for each unit of cosine that times are worth
TINY = 1e-12
NO_CAMERA = -1


class Rows(NamedTuple):
    """For each query, some rows of the gallery."""

    looks: Tensor  # (queries, rows, dimensions)
    cameras: Tensor  # (queries, rows); NO_CAMERA: not known, or several
    by_times: Tensor  # (queries, rows): what times add to the cosine with the query; -inf: known to be a stranger


def clues(
    looks: Tensor, cameras: Tensor, matches: Rows, crowd: Rows, strangers: Strangers, gallery_size: int
) -> dict[str, Tensor]:
    """Each is (queries, matches). `looks` and `cameras` are the queries'."""

    def score(cosines: Tensor, usual: Tensor) -> Tensor:
        return strangers.scores(cosines).sub_(usual).clamp_(LOWEST, HIGHEST)

    query = looks[:, None]
    query_usual, match_usual = (
        strangers.usual_scores(query)[..., None],
        strangers.usual_scores(matches.looks)[..., None],
    )
    cosine, query_cosines = matches.looks @ query.mT, query @ crowd.looks.mT  # the crowd is the last axis from here on
    match_cosines, crowd_cosines = matches.looks @ crowd.looks.mT, crowd.looks @ crowd.looks.mT

    # Someone who comes back on another day has no usual gap with anyone, and goes by looks.
    has_times = (crowd.by_times > 0).any(1)[:, None, None]
    pair_times = matches.by_times[..., None].nan_to_num(neginf=0) * has_times * TIMES_SCALE
    crowd_times = crowd.by_times[:, None].nan_to_num(neginf=0) * has_times * TIMES_SCALE
    from_query, from_match = score(cosine, query_usual - pair_times), score(cosine, match_usual)
    query_scores, match_scores = score(query_cosines, query_usual - crowd_times), score(match_cosines, match_usual)

    # Twins share one vote, and an image's own twins say nothing about it.
    distinct = 1 - strangers.twins(query_cosines)
    votes = distinct * crowd.by_times[:, None].isfinite() / strangers.twins(crowd_cosines).sum(1, True).clamp(min=1)
    match_votes = votes * (1 - strangers.twins(match_cosines))
    unseen = min(gallery_size - crowd.looks.shape[1], UNSEEN)
    last = query_scores.amin(2, True)

    own_camera, match_camera = cameras[:, None, None], matches.cameras[..., None]
    with_query, with_match = crowd.cameras[:, None] == own_camera, crowd.cameras[:, None] == match_camera
    has_cameras = (own_camera != NO_CAMERA) & (match_camera != NO_CAMERA)
    found = {
        "score": score(cosine, query_usual),
        "score_from_match": from_match,
        "nearness": strangers.scores(cosine) * strangers.spread,
        "times": pair_times,
        "has_times": has_times,
        "has_cameras": has_cameras,
        "same_camera": has_cameras & (own_camera == match_camera),
    } | {name: torch.tensor(value) for name, value in strangers.traits.items()}
    for name, sharpness in zip(("wide", "near"), SHARPNESSES, strict=True):
        query_pull, match_pull = (sharpness * query_scores).exp(), (sharpness * match_scores).exp().mul_(match_votes)
        floor = 1 + unseen * (sharpness * last).exp()
        others, query_pull = query_pull * match_votes, query_pull * votes
        rivals = {
            "lead": (from_query, query_pull),
            "lead_in_camera": (from_query, others * with_match),
            "lead_over_unlike": (from_query, others * (2 * (query_scores - match_scores)).sigmoid_()),
            "lead_from_match": (from_match, match_pull),
            "lead_from_match_in_camera": (from_match, match_pull * with_query),
            "lead_from_match_elsewhere": (from_match, match_pull * ~(with_match & has_cameras)),
        }
        for clue, (own, pull) in rivals.items():
            found[f"{clue}_{name}"] = own - (pull.sum(2, True) + floor).log() / sharpness

        # Each side's neighbours, with the other side as one of them.
        query_share, match_share = _shares(query_pull), _shares(match_pull)
        own_share = torch.sigmoid(sharpness * found[f"lead_from_match_{name}"])
        found[f"like_querys_neighbours_{name}"] = (_shares(others) * match_scores).sum(2, True)
        found[f"like_matchs_neighbours_{name}"] = (match_share * query_scores).sum(2, True)
        found[f"shared_neighbours_{name}"] = (match_share.sqrt() @ query_share.sqrt().mT) * (1 - own_share).sqrt()
        between = match_share @ (query_share @ crowd_cosines).mT
        found[f"neighbours_alike_{name}"] = score(between, (query_usual + match_usual) / 2)
    return {name: clue.float().expand_as(cosine)[..., 0] for name, clue in found.items()}


def _shares(pulls: Tensor) -> Tensor:
    return pulls / (pulls.sum(2, True) + TINY)
