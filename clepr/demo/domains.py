"""Two sets of cameras that differ as real sites do, written in Market-1501's layout."""

import io
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from clepr.demo.figures import HEIGHT, WIDTH, Colour, colour, draw_person, new_person
from clepr.settings.schema import Demo


@dataclass(frozen=True)
class Domain:
    clothes: tuple[float, float]  # saturation
    scenery: tuple[float, float]
    scenery_light: tuple[float, float]
    clutter: int
    tint: tuple[float, float, float]
    cast: float  # how far one camera's colours stray from another's
    haze: float
    blur: float
    noise: float


DOMAINS = {
    "day": Domain((0.2, 1.0), (0.0, 0.2), (0.65, 0.95), 2, (1.0, 1.0, 1.0), 0.04, 0.0, 0.2, 2),
    "dusk": Domain((0.3, 0.9), (0.1, 0.5), (0.15, 0.7), 7, (0.85, 0.72, 0.8), 0.08, 0.15, 1.0, 7),
}


class Camera:
    def __init__(self, domain: Domain, rng: random.Random) -> None:
        self.domain = domain
        self.gains = np.array([tint * rng.uniform(1 - domain.cast, 1 + domain.cast) for tint in domain.tint])
        self.blur = domain.blur * rng.uniform(0.5, 1.5)

    def scenery(self, rng: random.Random) -> Colour:
        return colour(rng, self.domain.scenery, self.domain.scenery_light)

    def backdrop(self, rng: random.Random) -> Image.Image:
        image = Image.new("RGB", (WIDTH, HEIGHT), self.scenery(rng))
        canvas = ImageDraw.Draw(image)
        canvas.rectangle((0, rng.uniform(50, 100), WIDTH, HEIGHT), self.scenery(rng))
        for _ in range(self.domain.clutter):
            x, y = rng.uniform(-10, WIDTH), rng.uniform(-10, HEIGHT)
            shape = canvas.rectangle if rng.random() < 0.7 else canvas.ellipse
            shape((x, y, x + rng.uniform(4, 24), y + rng.uniform(8, 50)), self.scenery(rng))
        return image

    def develop(self, scene: Image.Image, rng: random.Random) -> bytes:
        pixels = np.asarray(scene.filter(ImageFilter.GaussianBlur(self.blur))) * self.gains * rng.uniform(0.9, 1.1)
        pixels += self.domain.haze * (110 - pixels)
        pixels += np.random.default_rng(rng.getrandbits(32)).normal(0, self.domain.noise, pixels.shape)
        file = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=90)
        return file.getvalue()


def write_domain(folder: Path, name: str, settings: Demo) -> None:
    domain, rng = DOMAINS[name], random.Random(name)
    cameras = [Camera(domain, rng) for _ in range(settings.cameras)]
    for identity in range(1, settings.identities + settings.test_identities + 1):
        person = new_person(rng, domain.clothes)
        for number, camera in enumerate(cameras, 1):
            for shot in range(settings.shots):
                scene = camera.backdrop(rng)
                draw_person(ImageDraw.Draw(scene), person, rng)
                test_split = "bounding_box_test" if shot else "query"
                split = folder / ("bounding_box_train" if identity <= settings.identities else test_split)
                split.mkdir(parents=True, exist_ok=True)
                (split / f"{identity:04d}_c{number}s1_{shot:06d}_00.jpg").write_bytes(camera.develop(scene, rng))
