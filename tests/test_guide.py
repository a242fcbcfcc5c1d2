"""The commands of "From footage to a tracker". Only the network and the schedule are made smaller."""

import os
import shlex
from pathlib import Path

import av
import numpy as np
import onnxruntime
import pandas as pd
import pytest

from tests.helpers import SIZE, blobs, clepr, edit_params, shell, shrunk
from tests.test_examples import blocks

PAGE = "docs/footage-to-tracker.md"
PEOPLE = blobs(np.random.default_rng(0), 10, (64, 32)).astype(np.uint8)
FRAMES_EACH, HEIGHT, WIDTH = 4, 96, 160


def film(camera, people):
    """They pass one after another, and are labelled as Ultralytics would label them."""
    labels = Path(f"runs/detect/{camera}/labels")
    labels.mkdir(parents=True)
    with av.open(f"{camera}.mp4", "w") as container:
        stream = container.add_stream("libx264", 2, {"preset": "veryfast"}, height=HEIGHT, width=WIDTH)
        for number in range(FRAMES_EACH * len(people)):
            track, step = divmod(number, FRAMES_EACH)
            frame, left = np.zeros((HEIGHT, WIDTH, 3), np.uint8), 10 + 30 * step
            frame[16:80, left : left + 32] = people[track]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            line = f"0 {(left + 16) / WIDTH} 0.5 {32 / WIDTH} {64 / HEIGHT} {track + 1}\n"
            (labels / f"{camera}_{number + 1}.txt").write_text(line)
        container.mux(stream.encode())


@pytest.mark.slow
def test_the_guide_runs_from_two_videos_to_a_trackers_model(weights, capsys):
    film("door", PEOPLE)
    film("yard", PEOPLE[::-1])
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        program, *arguments = shlex.split(line)
        if program == "cd":
            os.chdir(*arguments)
            edit_params(Path(), lambda params: shrunk(params, weights))
        elif program == "clepr":
            clepr(*arguments)  # in this process, which has imported torch already
        else:
            shell(line, Path())
    exec("".join(blocks(PAGE, "python")), {})
    assert "similarity of" in capsys.readouterr().out
    assert onnxruntime.InferenceSession("reid.onnx").get_inputs()[0].shape[1:] == [3, *SIZE]
    assert pd.read_csv("plots/curves.csv").epoch.tolist() == [1, 2]  # from `finetune`, with no `evaluate` yet
