"""How one video's crops join those that the output folder already holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from clepr.common.errors import InputError
from clepr.common.files import read_json, write_json
from clepr.common.progress import log
from clepr.footage.choose import Crop
from clepr.footage.names import Names
from clepr.footage.table import Table
from clepr.footage.times import Time, form_of, forms_in, overlap, parse_time, time_cell

TABLE, RECORDS = "crops.csv", "footage.json"


@dataclass
class Cutting:
    """What one run wants to add."""

    footage: Path
    names: Names
    crops: list[Crop]
    format: str
    classes: set[str]
    classes_were_asked: bool
    start: Time | None  # as the user gave it
    sets_times: bool  # whether --start or --fps was given


class Addition:
    """Reads the folder as it is now, and refuses what would spoil it. Only `save` changes anything."""

    def __init__(self, out: Path, cutting: Cutting) -> None:
        self.cutting, self.names = cutting, cutting.names
        self.table = table = Table(out / TABLE)
        self.records_path = out / RECORDS
        try:
            self.records = read_json(self.records_path) if self.records_path.exists() else {}
        except ValueError:
            raise InputError(f"{self.records_path} is damaged. Delete it, and run again.") from None
        self.new = {self.names.path(crop): crop for crop in cutting.crops}
        self.earlier = [row for row in table.rows if self.names.is_own(table.get(row, "path"))]
        self.listed = {table.get(row, "path") for row in self.earlier}
        others = [row for row in table.rows if table.get(row, "path") not in self.listed]
        self.other_folders = {table.get(row, "path").rpartition("/")[0] for row in others}
        self.other_forms = forms_in(table.get(row, "time") for row in others)
        self.camera_times = [table.get(row, "time") for row in others if table.get(row, "camera") == self.names.camera]
        self._check_classes()
        self._check_notes()
        self.start = self._start()

    def _check_classes(self) -> None:
        cutting = self.cutting
        # Formats name their classes differently, so only those of one format can be compared.
        records = [self.records.get(folder, {}) for folder in self.other_folders]
        held = {name for record in records if record.get("format") == cutting.format for name in record["classes"]}
        held, own = held - {""}, cutting.classes - {""}
        if held and own - held and not cutting.classes_were_asked:
            raise InputError(
                f"{self.table.path} holds class {', '.join(sorted(held))}, and these tracks have class {min(own)}. "
                f"Choose another --out, or pool them with --class {min(own)}."
            )

    def _check_notes(self) -> None:
        replaced = [row for row in self.earlier if self.table.get(row, "path") not in self.new]
        if noted := sum(map(self.table.has_notes, replaced)):
            raise InputError(
                f"This footage was cut before with other tracks or options, and {noted:,} rows that would be replaced "
                f"hold cells of yours. Delete the rows of {self.names.folder} in {self.table.path}, "
                "or choose another --out."
            )

    def _start(self) -> Time | None:
        """The time of the first frame, or None if it is unknown."""
        start = self.cutting.start
        if start is not None:
            if forms := forms_in(self.camera_times) - {form_of(start)}:
                raise InputError(
                    f"The times of camera {self.names.camera} in {self.table.path} are {min(forms)}, not "
                    f"{form_of(start)}. Give --start in that form, or first cut its other footage again in this one."
                )
            return start
        if self.earlier and self.names.folder in self.records:
            return parse_time(self.records[self.names.folder]["start"])
        # Only a camera's first video can define its clock, and seconds from 0 mean nothing beside dates.
        return None if self.camera_times or self.other_forms - {"seconds"} else 0.0

    def save(self, seconds: Mapping[int, float | None]) -> None:
        """Write the rows, given each frame's seconds since the first."""
        table, cutting = self.table, self.cutting
        times = {path: time_cell(self.start, seconds[crop.frame]) for path, crop in self.new.items()}
        replaced = self.listed - times.keys()
        table.rows = [row for row in table.rows if table.get(row, "path") not in replaced]
        for row in self.earlier:  # these keep the user's corrections
            if cutting.sets_times or not table.get(row, "time"):
                table.set(row, time=times.get(table.get(row, "path"), ""))
        for path, crop in sorted(self.new.items(), key=lambda item: (item[1].track, item[1].frame)):
            if path not in self.listed:
                table.append(path=path, camera=self.names.camera, track=self.names.track(crop), time=times[path])
        self.records[self.names.folder] = {
            "footage": cutting.footage.name,
            "start": time_cell(self.start, 0),
            "format": cutting.format,
            "classes": sorted(cutting.classes),
        }
        write_json(self.records_path, self.records)
        table.save()
        self._report(list(times.values()), len(replaced))

    def _report(self, times: list[str], replaced: int) -> None:
        camera, footage = self.names.camera, self.cutting.footage
        if self.start is None:
            log.warning(f"The times are left empty: give --start, to place {footage} among the earlier footage.")
        elif overlap(times, self.camera_times):
            log.warning(f"{footage} overlaps other footage of camera {camera} in time. Check --start.")
        elif forms := any(times) and self.other_forms - {form_of(self.start)}:
            log.warning(f"Other cameras' times are {min(forms)}. Cut their footage again with a --start like this one.")
        if twins := [folder for folder in self.other_folders if folder.endswith(f"/{self.names.video}")]:
            log.warning(f"The same footage is also there under another camera, in {min(twins)}.")
        tracks = len({crop.track for crop in self.cutting.crops})
        changes = f"{len(self.new.keys() - self.listed):,} new" + (f", {replaced:,} removed" if replaced else "")
        log.info(f"{len(self.new):,} crops of {tracks:,} tracks ({changes}): {self.table.path}")
