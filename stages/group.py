from clepr.common.files import read_json
from clepr.labels.travel_times import TravelTimes
from clepr.models.feature_file import read_features
from clepr.stages import paths
from clepr.stages.start import run_stage, stage_params
from clepr.use.partition import find_groups, write_groups


def group() -> None:
    """Sort the target's training images, or with none its gallery, into groups of one identity."""
    stage_params()
    files = (paths.MAIN / "features" / f"{split}.npz" for split in ("train", "gallery"))
    features = read_features(next(file for file in files if file.exists()))
    run = read_json(paths.MAIN / "training" / "run.json")
    threshold, travel_times = run["threshold"], TravelTimes.from_json(run.get("travel_times"))
    groups = find_groups(features.embeddings, threshold and threshold["similarity"], features.table, travel_times)
    write_groups(paths.MAIN / "groups.csv", features.paths, groups)


if __name__ == "__main__":
    run_stage(group)
