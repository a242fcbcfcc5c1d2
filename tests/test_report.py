import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from clepr.evaluation.verdict import Verdict
from clepr.report.groups import GroupPages
from clepr.report.page import render_group_pages, render_page
from clepr.report.results import Result
from clepr.report.site import read_site
from tests.helpers import synthetic


def pages_of(target, groups, **scores):
    """The report, and the pages of the groups by name."""
    pd.DataFrame({"path": "", "group": groups}).to_csv("groups.csv")
    record = {
        "settings": {"method": "camera_contrast", "source": "none", "target": "yard"},
        "sets": {"target": target.summary},
        "scores": {"note": "No mAP"} | scores,
        "threshold": {"similarity": 0.5, "how": "best"},
        "environment": {},
    }
    main, pages = Result(Path(), record, pd.DataFrame()), GroupPages.of(read_site(target, Path("groups.csv")))
    return render_page(main, [], {}, pages), dict(render_group_pages(main, pages))


def with_columns(target, **columns):
    return replace(target, manifest=target.manifest.assign(**columns))


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*</style>|<[^>]*>", " ", page)).split())


def test_the_report_leads_with_the_sites_own_result():
    target = with_columns(synthetic(3, shots=2, tested=0), identity="", time=["100", "9", "", "20", "30", "40"])
    verdict = Verdict("harmed", 100, 60, 70, 40, 9, "before")
    page, _ = pages_of(target, [0, 0, 1, 0, 1, 2], adapting=verdict.to_json())
    assert re.findall("<h2.*?>(.*)</h2>", page) == [
        "What was read", "Did adapting help?", "How many were seen", "Groups", "Settings",
    ]  # fmt: skip
    text = text_of(page)
    assert "6 images of people, from 2 cameras. Of these, none have a track, 5 a time and none a label." in text
    assert "Camera Images Groups First Last 0 3 2 9 100 1 3 3 20 40" in text
    assert str(verdict) in text
    assert "Groups 3 in 6 images In several cameras 2 of those groups Of one image 1" in text
    assert "Camera 0 : 2 images, 9 to 100 Camera 1 : 1 image, 20 Files 1_0.png 0 9 0_1.png 1 20 0_0.png 0 100" in text
    assert "likely" not in text


def test_every_file_is_on_one_page_and_no_page_grows_with_the_site(monkeypatch):
    monkeypatch.setattr("clepr.report.groups.THUMBNAILS_OF_A_PAGE", 40)
    target = synthetic(150, shots=2, tested=0)
    groups = np.concatenate([np.zeros(100, int), 1 + np.arange(100) // 3, 35 + np.arange(100)])
    report, pages = pages_of(target, groups)
    assert set(re.findall(r'href="groups/(.*?)"', report)) == set(pages) == {f"{page}.html" for page in range(1, 7)}
    assert max(page.count("<img") for page in (report, *pages.values())) < 48
    cards = re.findall(r'(?s)id="group-(\d+)".*?<pre>(.*?)</pre>', "".join(pages.values()))
    listed = [(line.split()[0], int(group)) for group, files in cards for line in files.splitlines()]
    assert sorted(listed) == sorted(zip(target.manifest.path, groups, strict=True))


def test_a_groups_rare_camera_and_rare_track_are_among_its_thumbnails():
    target = synthetic(1, shots=100, tested=0)
    _, pages = pages_of(with_columns(target, camera=["a"] * 99 + ["b"], track=["1"] * 98 + ["2", "1"]), [0] * 100)
    shown = re.findall(r'alt="0_(\d+).png"', pages["1.html"])
    assert len(shown) == 8
    assert {"98", "99"} <= set(shown)


def test_users_text_stays_text():
    target = with_columns(
        synthetic(1, shots=2, tested=0), path=['"><b>a\udcff', "{{ 1 }}\n"], camera="<i>", track="<u>"
    )
    report, pages = pages_of(target, [0, 0])
    for page in report, pages["1.html"]:
        assert not any(tag in page for tag in ('"><b>a', "<i>", "<u>", "\udcff"))
        assert '"><b>a? <i> track <u> {{ 1 }}? <i>' in text_of(page)
