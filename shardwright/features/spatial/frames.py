"""Which picture an annotation was drawn on: the photo as viewers show it, or its pixels as they are stored.

The two differ where EXIF turns the photo, and annotation tools disagree about which to show.
"""

from collections import Counter
from typing import Literal, NamedTuple

from shardwright.errors import BadAnnotation
from shardwright.geometry import NO_TURN, Box, SizeWH, View
from shardwright.images.prepare import view_for
from shardwright.images.recipe import Recipe
from shardwright.limits import MAX_PIXELS
from shardwright.text import shorten

DrawnOn = Literal["upright", "stored", "always upright"]
"""The last is for a tool that shows the upright photo, and states the size of the stored one."""

_ASSUMED_UPRIGHT = (
    "images are turned by EXIF, and their annotations were taken to be drawn on the upright photo; "
    "check with `shardwright show -o`, and give --annotations-on upright or stored"
)
_OVERRULED = "images' annotations state the size of the other frame, and were read as --annotations-on says"
_STORED_SIZE_STATED = (
    "images are turned by EXIF, and come from a tool that draws on the upright photo but states the "
    "stored size; check with `shardwright show -o`, and give --annotations-on upright or stored"
)
_RESCALED = "images have another size than their annotations state, in the same shape; these were rescaled"


class ImageFacts(NamedTuple):
    """What a build knows of a sample's image once it is prepared."""

    upright_wh: SizeWH  # In the source.
    view: View  # From the source's stored pixels to the dataset's image.
    upright_view: View  # From the upright photo to the same image.
    annotations_on: str | None = None  # The flag.
    is_cut_by_a_step: bool = False
    min_visible: float = 0  # These two are the flags.
    min_box: int = 0

    @classmethod
    def of(
        cls,
        upright_wh: SizeWH,
        orientation: int,
        window: View | None,
        recipe: Recipe,
        annotations_on: str | None,
    ) -> "ImageFacts":
        """`window` leads from the upright photo to the pixels that steps gave to the recipe."""
        if window is None:
            view = view_for(upright_wh, orientation, recipe)
            upright_view = view if orientation == 1 else view_for(upright_wh, 1, recipe)
            return cls(upright_wh, view, upright_view, annotations_on)
        upright_view = window.then(view_for(window.size_wh, 1, recipe))
        view = view_for(upright_wh, orientation, Recipe()).then(upright_view)
        return cls(upright_wh, view, upright_view, annotations_on, is_cut_by_a_step=True)

    @property
    def is_turned(self) -> bool:
        return self.view.turn != NO_TURN

    @property
    def stored_wh(self) -> SizeWH:
        return self.view.turn.size_after(self.upright_wh)

    @property
    def hides_its_frame(self) -> bool:
        """Whether no annotation's size can show if it lies on the upright photo or on the stored pixels."""
        return self.is_turned and self.stored_wh == self.upright_wh and not self.annotations_on

    @property
    def is_unchanged(self) -> bool:
        return self.view.shows_unchanged(self.upright_wh)

    @property
    def is_only_scaled(self) -> bool:
        """Whether fractions of the image's sides still mean the same places."""
        return self.view == View.of(self.upright_wh).resized(self.view.size_wh)


class AnnotationFrame(NamedTuple):
    """The picture in whose pixels an annotation's coordinates are."""

    size_wh: SizeWH
    view: View  # From it to the dataset's image.


def choose_frame(
    image: ImageFacts, stated_wh: SizeWH | None, usual: DrawnOn | None, warnings: Counter[str]
) -> AnnotationFrame | None:
    """The flag decides, else the stated size, else what is `usual` for the tool. None if no frame fits."""
    frames = _frames_of(image)
    fitting = _fitting(frames, stated_wh)
    if not fitting:
        return None

    if len(frames) > 1 and (image.annotations_on or usual == "always upright"):
        chosen: DrawnOn = "stored" if image.annotations_on == "stored" else "upright"
        if chosen not in fitting:
            # Some tools show the upright photo, and write down the size in the file's header.
            warnings[_OVERRULED if image.annotations_on else _STORED_SIZE_STATED] += 1
            stated_wh = image.view.turn.size_after(stated_wh) if stated_wh else None
    elif len(fitting) == 1:
        [chosen] = fitting
    else:
        chosen = usual or "upright"
        if usual is None:
            warnings[_ASSUMED_UPRIGHT] += 1

    frame = frames[chosen]
    if stated_wh is None or stated_wh == frame.size_wh:
        return frame
    warnings[_RESCALED] += 1
    return _rescaled(frame, stated_wh)


def frame_proven_by(stated_wh: SizeWH | None, image: ImageFacts) -> DrawnOn | None:
    """The frame of a turned photo that alone fits an annotation's size."""
    fitting = _fitting(_frames_of(image), stated_wh) if image.is_turned else []
    return fitting[0] if len(fitting) == 1 else None


def _frames_of(image: ImageFacts) -> dict[DrawnOn, AnnotationFrame]:
    frames: dict[DrawnOn, AnnotationFrame] = {
        "upright": AnnotationFrame(image.upright_wh, image.upright_view)
    }
    if image.is_turned:
        frames["stored"] = AnnotationFrame(image.stored_wh, image.view)
    return frames


def _fitting(frames: dict[DrawnOn, AnnotationFrame], stated_wh: SizeWH | None) -> list[DrawnOn]:
    exact = [name for name, frame in frames.items() if stated_wh in (None, frame.size_wh)]
    if exact or not stated_wh:
        return exact
    return [name for name, frame in frames.items() if _have_one_shape(stated_wh, frame.size_wh)]


def stated_size(width: object, height: object, declared_in: str) -> SizeWH | None:
    """An image's size from two values of a JSON file, which may be absent, or text. Raises BadAnnotation."""
    if not width or not height:
        return None
    try:
        size_wh = round(float(str(width))), round(float(str(height)))
    except (ValueError, OverflowError):
        size_wh = None
    if size_wh is None or max(size_wh) > MAX_PIXELS:
        given = shorten(f"{width!r} by {height!r}")
        raise BadAnnotation(
            f"{declared_in} gives the image's size as {given}, where numbers of pixels should be"
        )
    return size_wh


def size_text(size_wh: SizeWH) -> str:
    width, height = size_wh
    return f"{width}x{height}"


def _have_one_shape(one_wh: SizeWH, other_wh: SizeWH) -> bool:
    """Whether the smaller can be the larger, scaled down and rounded to whole pixels."""
    (small_width, small_height), (large_width, large_height) = sorted([one_wh, other_wh], key=sum)
    scale = max(small_width, small_height) / max(large_width, large_height)
    return abs(large_width * scale - small_width) <= 1 and abs(large_height * scale - small_height) <= 1


def _rescaled(frame: AnnotationFrame, stated_wh: SizeWH) -> AnnotationFrame:
    (stated_width, stated_height), (width, height) = stated_wh, frame.size_wh
    box = frame.view.box
    scaled = Box(
        left=box.left * stated_width / width,
        top=box.top * stated_height / height,
        width=box.width * stated_width / width,
        height=box.height * stated_height / height,
    )
    return AnnotationFrame(stated_wh, frame.view._replace(box=scaled))
