"""Draw people-like figures. An identity is a build and an outfit; pose and view change with each shot."""

import colorsys
import random
from dataclasses import dataclass

from PIL import ImageDraw

Colour = tuple[int, int, int]
WIDTH, HEIGHT = 64, 128
SKINS = ((240, 200, 170), (215, 165, 125), (165, 115, 80), (105, 70, 50))
HAIRS = ((25, 20, 20), (80, 50, 30), (200, 165, 90), (170, 170, 170), (150, 65, 30))
PATTERNS = ("plain", "hoops", "stripe", "badge", "yoke")


@dataclass(frozen=True)
class Person:
    skin: Colour
    hair: Colour
    long_hair: bool
    top: Colour
    trim: Colour
    pattern: str
    long_sleeves: bool
    bottom: Colour
    shorts: bool
    shoes: Colour
    bag: Colour | None
    build: float


def colour(rng: random.Random, saturation: tuple[float, float], value: tuple[float, float] = (0.2, 1.0)) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value))
    return round(255 * red), round(255 * green), round(255 * blue)


def new_person(rng: random.Random, saturation: tuple[float, float]) -> Person:
    return Person(
        skin=rng.choice(SKINS),
        hair=rng.choice(HAIRS),
        long_hair=rng.random() < 0.4,
        top=colour(rng, saturation, (0.35, 1.0)),
        trim=colour(rng, saturation),
        pattern=rng.choice(PATTERNS),
        long_sleeves=rng.random() < 0.5,
        bottom=colour(rng, saturation, (0.15, 0.9)),
        shorts=rng.random() < 0.3,
        shoes=colour(rng, (0, 0.6)),
        bag=colour(rng, saturation) if rng.random() < 0.4 else None,
        build=rng.uniform(0.85, 1.2),
    )


def draw_person(canvas: ImageDraw.ImageDraw, person: Person, rng: random.Random) -> None:
    scale = rng.uniform(0.85, 1.05)
    centre, head_top = WIDTH / 2 + rng.uniform(-5, 5), (HEIGHT - 120 * scale) / 2 + rng.uniform(-4, 4)
    facing = rng.choice((-1, 1))
    half = 13 * person.build * rng.uniform(0.75, 1)  # narrower when turned
    stride, from_behind = rng.uniform(0, 9), rng.random() < 0.4

    def at(x: float, y: float) -> tuple[float, float]:
        return centre + facing * x * scale, head_top + y * scale

    def box(left: float, top: float, right: float, bottom: float) -> list[float]:
        (x0, y0), (x1, y1) = at(left, top), at(right, bottom)
        return [min(x0, x1), y0, max(x0, x1), y1]

    def limb(start: tuple[float, float], end: tuple[float, float], fill: Colour, width: float) -> None:
        canvas.line([at(*start), at(*end)], fill, round(width * scale * person.build))

    for side in (-1, 1):
        knee, foot = side * (half / 2 + stride / 2), side * (half / 2 + stride)
        limb((knee, 86), (foot, 115), person.skin if person.shorts else person.bottom, 9)
        limb((side * half / 2, 60), (knee, 89), person.bottom, 11)
        canvas.ellipse(box(foot - 5, 112, foot + 7, 120), person.shoes)
        elbow, hand = side * (half + 3 + stride / 4), side * (half + 2 + rng.uniform(-2, 6))
        limb((elbow, 41), (hand, 63), person.top if person.long_sleeves else person.skin, 6)
        limb((side * half, 23), (elbow, 43), person.top, 7)
    canvas.rounded_rectangle(box(-half, 20, half, 65), 4, person.top)
    trims: dict[str, list[tuple[float, float, float, float]]] = {
        "plain": [],
        "hoops": [(-half, y, half, y + 4) for y in (28, 40, 52)],
        "stripe": [(-3, 21, 3, 65)],
        "badge": [] if from_behind else [(-6, 30, 6, 44)],
        "yoke": [(-half, 21, half, 36)],
    }
    for trim in trims[person.pattern]:
        canvas.rectangle(box(*trim), person.trim)
    if person.bag:
        canvas.rounded_rectangle(box(half - 5, 48, half + 9, 70), 3, person.bag)
    canvas.ellipse(box(-8, 0, 8, 30 if person.long_hair else 16), person.hair)
    if not from_behind:
        canvas.ellipse(box(-5, 5, 7, 21), person.skin)
