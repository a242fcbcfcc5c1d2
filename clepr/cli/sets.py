"""`clepr inspect` and `clepr evaluate`."""

import json
from typing import Annotated, Any

from typer import Option

from clepr.cli.options import AsJson, CameraPattern, FoldersOption, ModelPath, Pattern, SetPath, data_set
from clepr.cli.terminal import print_table
from clepr.common.errors import listing
from clepr.common.progress import log, track

BATCH = 256


def inspect(
    path: SetPath,
    folders: FoldersOption = None,
    pattern: Pattern = None,
    camera_pattern: CameraPattern = None,
    decode: Annotated[bool, Option(help="Check that every image can be read.")] = True,
    as_json: AsJson = False,
) -> None:
    """Show what clepr sees in a data set."""
    from clepr.data.decode import decode_leniently
    from clepr.data.find import find_set
    from clepr.data.manifest import build_manifest, flattery_warning, seen_in_training, summary

    found = find_set(data_set(path, folders, pattern, camera_pattern))
    manifest = build_manifest(found)
    seen = seen_in_training(manifest)
    warnings = [*found.warnings, flattery_warning(seen)] if seen else found.warnings
    for warning in warnings:
        log.warning(warning)
    about = {"path": str(found.root)} | summary(found, manifest) | seen | {"notes": found.notes, "warnings": warnings}
    if decode:
        batches = track(decode_leniently(found.files, (1, 1), BATCH), "Decoding", len(manifest) // BATCH + 1)
        about["unreadable"] = [fault for _, faults in batches for fault in faults.values()]
    if as_json:
        print(json.dumps(about, indent=2))
    else:
        _print_summary(about)


def _print_summary(about: dict[str, Any]) -> None:
    from clepr.data.prepared import is_scorable

    print(f"{about['path']}: {about['benchmark'] or 'own data'}, {about['layout']} layout, {about['kind']} images")
    for note in about["notes"]:
        print(f"  {note}")
    columns, splits = ["images", "identities", "cameras"], about["splits"]

    def cell(split: str, what: str) -> str:
        published = (about["published"] or {}).get(split, {}).get(what)
        count = splits[split][what]
        return (f"{count:,}" if count else "not known") + (f" (published: {published:,})" if published else "")

    print_table(["split", *columns], ([split, *(cell(split, what) for what in columns)] for split in splits))
    if about["tracks"] or about["timed_images"]:
        print(f"There are {about['tracks']:,} tracks, and {about['timed_images']:,} images have a time.")
    if about["differences"]:
        print(listing("This copy differs from the published set", about["differences"]))
    if not is_scorable(splits):
        print("There is no query and gallery with identities, so a run gives the model and the groups, and no mAP.")
    if not any(counts["cameras"] for counts in splits.values()):
        print("To tell it cameras or identities, see --folders and --pattern.")
    if about.get("unreadable"):
        print(listing("Mend or remove these unreadable images before training", about["unreadable"]))


def evaluate(
    model: ModelPath,
    path: SetPath,
    folders: FoldersOption = None,
    pattern: Pattern = None,
    camera_pattern: CameraPattern = None,
    rerank: Annotated[bool, Option("--rerank", help="Re-rank by k-reciprocal neighbours, as some papers do.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score a model on a labelled set's query and gallery, with no project and no training."""
    from clepr.data.find import find_set
    from clepr.use.evaluate import evaluate_model
    from clepr.use.model import load

    scores = evaluate_model(load(model), find_set(data_set(path, folders, pattern, camera_pattern)), rerank)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        with_times = {f"{name} with times": value for name, value in scores.pop("with_times", {}).items()}
        print_table(["score", "value"], (scores | with_times).items())
