from clepr.common.command import run_stage
from clepr.common.files import read_json
from clepr.models.feature_file import read_features
from clepr.stages import paths
from clepr.use.groups import find_groups, write_groups


def group() -> None:
    """Sort the target's training images into groups of one identity."""
    features = read_features(paths.MAIN / "features" / "train.npz")
    threshold = read_json(paths.MAIN / "training" / "run.json")["threshold"]
    groups = find_groups(features.embeddings, threshold and threshold["similarity"])
    write_groups(paths.MAIN / "groups.csv", features.paths, groups)


if __name__ == "__main__":
    run_stage(group)
