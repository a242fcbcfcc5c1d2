"""Other shapes of data, simulated from Market-1501's table. Only the training rows change."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

LONGEST_PAUSE = 10  # seconds within one track
SWAPPED_SHARE, VISITOR_SHARE = 0.1, 2 / 3
FRAMES, SHIFT = 8, 3  # copies of each still, and pixels each way


def with_simulated_tracks(table: pd.DataFrame) -> pd.DataFrame:
    """Tracks from the true identities and times. A tenth swap their second half with the track nearest in time."""
    train = table[table.split == "train"].assign(seconds=table.time.astype(float))
    train = train.sort_values(["identity", "camera", "seconds"])
    pause = train.groupby(["identity", "camera"]).seconds.diff()
    tracks = (pause.isna() | (pause > LONGEST_PAUSE)).cumsum()
    summary = {"camera": "first", "identity": "first", "seconds": "mean", "path": "size"}
    whole = train.groupby(tracks).agg(summary).rename(columns={"path": "frames"})
    unswapped = whole[whole.frames > 1]
    partners: dict[int, int] = {}
    for track in np.random.default_rng(0).permutation(unswapped.index):
        others = unswapped[(unswapped.camera == whole.camera[track]) & (unswapped.identity != whole.identity[track])]
        if track in unswapped.index and len(others) and len(partners) < SWAPPED_SHARE * len(whole):
            other = (others.seconds - whole.seconds[track]).abs().idxmin()
            partners |= {track: other, other: track}
            unswapped = unswapped.drop([track, other])
    is_late = 2 * tracks.groupby(tracks).cumcount() >= tracks.map(whole.frames)
    tracks = tracks.mask(is_late, tracks.map(lambda track: partners.get(track, track)))
    return table.assign(track=tracks.astype(str).reindex(table.index, fill_value=""))


def with_visitors(table: pd.DataFrame) -> pd.DataFrame:
    """Two thirds of the identities keep the images of one camera."""
    train = table[table.split == "train"].sample(frac=1, random_state=0)
    identities = np.random.default_rng(0).permutation(train.identity.unique())
    is_visitor = train.identity.isin(identities[: int(VISITOR_SHARE * len(identities))])
    return table.drop(train.index[is_visitor & (train.camera != train.groupby("identity").camera.transform("first"))])


def one_crop_a_pass(table: pd.DataFrame) -> pd.DataFrame:
    train = table[table.split == "train"].sample(frac=1, random_state=0)
    return table.drop(train.index[train.duplicated(["identity", "camera"])])


def as_frames(table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Each still becomes several frames in `folder`, which `write_frames` then makes from the column `still`."""
    train = table[table.split == "train"]
    frames = train.loc[train.index.repeat(FRAMES)]
    frames = frames.assign(still=frames.path, path=[str(folder / f"{number}.png") for number in range(len(frames))])
    return pd.concat([frames, table.drop(train.index)], ignore_index=True)


def write_frames(table: pd.DataFrame) -> None:
    rng = np.random.default_rng(0)
    for still, path in table[["still", "path"]].dropna().to_numpy():
        with Image.open(still) as image:
            padded = Image.fromarray(np.pad(np.asarray(image), ((SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)), "edge"))
            left, top = rng.integers(0, 2 * SHIFT + 1, 2).tolist()
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            padded.crop((left, top, left + image.width, top + image.height)).save(path, compress_level=1)
