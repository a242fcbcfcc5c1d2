"""Where and when each image was taken, as numbers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from clepr.data.times import seconds


def codes(values: pd.Series) -> np.ndarray:
    """Names numbered as they appear, so that their spelling does not matter. An empty one is -1."""
    return pd.factorize(values.where(values != ""))[0]


@dataclass(frozen=True)
class Sightings:
    """What is known about each image of a set, other than its looks and its identity. One row for each."""

    cameras: np.ndarray  # numbered from 0; all 0 where they are not known
    tracks: np.ndarray  # numbered across the cameras; -1: not known
    times: np.ndarray  # in seconds; NaN: not known
    camera_names: tuple[str, ...] = ()  # by number; none where they are not known

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Sightings":
        """From a table with the text columns `camera`, `track` and `time`, where empty means not known."""
        tracks = (table.camera + "\x1f" + table.track).where(table.track != "", "")
        names = tuple(table.camera[table.camera != ""].unique())
        return cls(codes(table.camera).clip(0), codes(tracks), seconds(table.time), names)

    @classmethod
    def of_cameras(cls, cameras: np.ndarray) -> "Sightings":
        """With no tracks and no times."""
        return cls(cameras, np.full(len(cameras), -1), np.full(len(cameras), np.nan))

    def __len__(self) -> int:
        return len(self.cameras)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sightings":
        columns = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **columns)  # type: ignore[arg-type]
