import math

import pytest
import torch
from torch.nn import functional as F

from clepr.labels.kmeans import uncertainty
from clepr.methods.builtin.clepr import Clepr
from clepr.methods.builtin.mmt import Mmt
from clepr.methods.builtin.p2lr import P2lr
from clepr.methods.losses import Outputs, contrast, proxy_contrast, soft_cross_entropy, triplet, unified_contrast
from clepr.methods.memory import class_similarities, follow_each, follow_mean
from clepr.methods.registry import settings_of
from clepr.settings.schema import Params
from tests.helpers import reference

CLEPR, MMT, P2LR = (settings_of(Params(), name) for name in ("clepr", "mmt", "p2lr"))
STEP = reference("clepr_step")
STUDENTS, TEACHERS = (
    list(map(Outputs, STEP[f"{who}_features"], STEP[f"{who}_logits"])) for who in ("student", "teacher")
)


def random_batch(seed, classes=5):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(12, 6, generator=generator), torch.randint(classes, (12,), generator=generator)


@pytest.mark.parametrize("name", ["ce", "ce_soft", "triplet", "triplet_soft", "total"])
def test_terms_match_the_authors(name):
    terms = Clepr.terms(STUDENTS, TEACHERS, STEP["labels"], CLEPR)
    torch.testing.assert_close(terms["loss" if name == "total" else name], STEP[name])


@pytest.mark.parametrize("variant", ["full", "l1", "l2", "l3"])
def test_contrast_variants_match_the_authors(variant):
    terms = Clepr.terms(STUDENTS, TEACHERS, STEP["labels"], CLEPR.overlay({"contrast": variant}))
    torch.testing.assert_close(terms["contrast"], STEP[f"contrast_{variant}"])


def test_uncertainty_matches_the_authors():
    found = uncertainty(STEP["embeddings"], STEP["centres"], STEP["labels"], 20, 0.99)
    torch.testing.assert_close(found, STEP["uncertainty"])


def test_spcl_loss_and_memory_match_the_authors():
    given = reference("spcl_memory")
    memory, classes = given["memory"], given["labels"]
    logits = class_similarities(given["batch"], memory, classes, classes.bincount().clamp(min=1)) / 0.05
    torch.testing.assert_close(unified_contrast(logits, classes[given["indices"]]), given["loss"])
    follow_each(memory, given["indices"], given["batch"], 0.2, 3)
    torch.testing.assert_close(memory[given["indices"]], given["rows_after"])


def test_mmt_students_learn_from_the_other_teacher():
    expected = sum(soft_cross_entropy(STUDENTS[i].logits, TEACHERS[1 - i].logits) for i in (0, 1))
    torch.testing.assert_close(Mmt.terms(STUDENTS, TEACHERS, STEP["labels"], MMT)["ce_soft"], expected)


def test_schedules_rise_from_p0_to_every_image():
    for method, settings in ((Clepr, CLEPR), (P2lr, P2LR)):
        shares = [method.kept_share(epoch, settings) for epoch in range(settings.epochs)]
        assert shares == sorted(shares)
        assert (shares[0], shares[-1]) == pytest.approx((settings.p0, 1))
    a = 23 / 69 * (math.exp(1.5 * 0.9) - 1)
    assert Clepr.kept_share(23, CLEPR) == pytest.approx(0.1 + 2 / 3 * a * (6 + a) / (6 + 4 * a))


@pytest.mark.parametrize("seed", range(5))
def test_hinge_triplet_equals_a_loop(seed):
    features, labels = random_batch(seed)
    each = []
    for anchor, label in zip(features, labels, strict=True):
        distance = (features - anchor).norm(dim=1)
        each.append(max(distance[labels == label].max() - distance[labels != label].min() + 0.3, 0))
    assert triplet(features, labels, 0.3).item() == pytest.approx(float(sum(each)) / 12, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_contrast_skips_anchors_without_a_positive(seed):
    features, labels = random_batch(seed, classes=8)
    unit, each = F.normalize(features), []
    for row in range(12):
        others = torch.arange(12) != row
        weights = (unit[others] @ unit[row] / 0.1).exp()
        if (positive := labels[others] == labels[row]).any():
            each.append(-(weights[positive].sum() / weights.sum()).log())
    torch.testing.assert_close(contrast(features, None, labels, 0.1), torch.stack(each).mean())


def test_contrast_with_no_pairs_is_zero_and_has_a_finite_gradient():
    features = random_batch(0)[0].requires_grad_()
    loss = contrast(features, None, torch.arange(12), 0.1)
    loss.backward()
    assert loss == 0
    assert features.grad.isfinite().all()


@pytest.mark.parametrize("negatives", [2, 50])
def test_proxy_contrast_equals_a_loop(negatives):
    logits, labels = random_batch(0, classes=3)
    is_own = labels[:, None] == torch.tensor([0, 0, 1, 2, 2, 2])
    each = [
        -torch.cat([row[own], row[~own].sort(descending=True).values[:negatives]]).log_softmax(0)[: own.sum()].mean()
        for row, own in zip(logits, is_own, strict=True)
    ]
    torch.testing.assert_close(proxy_contrast(logits, is_own, negatives), torch.stack(each).mean())


@pytest.mark.parametrize("seed", range(5))
def test_memory_updates_equal_loops(seed):
    features, slots = random_batch(seed)
    start = F.normalize(random_batch(seed + 9)[0])
    one_by_one, by_mean, expected, expected_mean = (start.clone() for _ in range(4))
    for feature, slot in zip(features, slots, strict=True):
        expected[slot] = F.normalize(0.2 * expected[slot] + 0.8 * feature, dim=0)
        expected_mean[slot] = F.normalize(0.2 * start[slot] + 0.8 * features[slots == slot].mean(0), dim=0)
    follow_each(one_by_one, slots, features, 0.2, 12)
    follow_mean(by_mean, slots, features, 0.2)
    torch.testing.assert_close((one_by_one, by_mean), (expected, expected_mean))
