"""What travel times say about one image and each of a million, without looking up a million gaps."""

from collections import defaultdict

import numpy as np

from clepr.data.sightings import Sightings
from clepr.labels.travel_times import TravelTimes


class Timetable:
    """A set's rows by camera and time. In that order, long runs of rows fall into one bin of a route."""

    def __init__(self, sightings: Sightings, travel_times: TravelTimes) -> None:
        order = np.lexsort((sightings.times, sightings.cameras))
        self.sorted, self.places, self.travel_times = sightings[order], np.argsort(order), travel_times
        names = sightings.camera_names or ("",)
        self.starts = np.searchsorted(self.sorted.cameras, np.arange(len(names) + 1))
        # By a camera's name: each camera that a route leads to, and the gaps at which its bins end. NaN sorts last.
        self.edges: dict[str, list[tuple[int, np.ndarray]]] = defaultdict(list)
        for route in travel_times.routes:
            for start, end, sign in ((route.start, route.end, 1), (route.end, route.start, -1)):
                if end in names:
                    self.edges[start].append((names.index(end), sign * np.append(route.edges, np.nan)))

    def log_ratios(self, query: Sightings) -> np.ndarray:
        """`TravelTimes.log_ratios` of a single image with each row."""
        cuts = [self.starts]
        for camera, edges in self.edges.get((query.camera_names or ("",))[query.cameras[0]], []):
            first, last = self.starts[camera : camera + 2]
            cuts.append(first + np.searchsorted(self.sorted.times[first:last], query.times[0] + edges))
        ends = np.unique(np.concatenate(cuts))
        of_runs = self.travel_times.log_ratios(query, self.sorted[(ends[:-1] + ends[1:]) // 2])
        return of_runs.repeat(np.diff(ends)).take(self.places)
