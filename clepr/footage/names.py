"""The names of one video's files and tracks."""

import hashlib
import re
import unicodedata

from clepr.common.errors import InputError
from clepr.common.progress import log
from clepr.footage.choose import Crop

CROP_FILE = re.compile(r"track\d+_frame\d+_\d+_\d+_\d+_\d+\.jpg")


def camera_cell(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f"--camera {name!r} is empty, or holds a control character.")
    if name.startswith(tuple("=+-@")):
        log.warning(f"The camera is written as '{name}, so that a spreadsheet does not take it for a formula.")
        return f"'{name}"
    return name


class Names:
    """A video is named by its content: a renamed one is the same, and two with one file name are not."""

    def __init__(self, camera: str, fingerprint: str) -> None:
        self.camera = camera
        self.video = f"v{fingerprint[:10]}"  # with a letter first, a spreadsheet never reads it as a number
        safe = re.sub(r"[^\w-]+", "_", camera)[:40]
        if safe != camera:  # `a/b` and `a:b` must not share a folder
            safe += f"-{hashlib.sha256(camera.encode()).hexdigest()[:6]}"
        self.folder = f"{safe}/{self.video}"

    def track(self, crop: Crop) -> str:
        return f"{self.video}-{crop.track}"

    def path(self, crop: Crop) -> str:
        """It holds the box, so that a path always means the same pixels, whichever tracker's run it came from."""
        return f"{self.folder}/track{crop.track}_frame{crop.frame:06d}_{'_'.join(map(str, crop.corners))}.jpg"

    def is_own(self, path: str) -> bool:
        folder, _, file = path.rpartition("/")
        return folder == self.folder and bool(CROP_FILE.fullmatch(file))
