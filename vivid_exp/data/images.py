"""Pictures, in forms that every backend takes."""

import base64
import io
import warnings
from functools import lru_cache
from typing import Any

MOST_PIXELS = 80_000_000
_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


@lru_cache(maxsize=512)  # The cache lets the jobs of a sweep share one copy of each image.
def checked_image(content: bytes) -> bytes:
    """The image in a format that services take, upright and on white. Raises ValueError for a bad one."""
    from PIL import ExifTags, Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content)) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
            transparent = image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema()[0] != 255
        if content.startswith(tuple(_SIGNATURES)) and not (turned or transparent):
            return content
        converted = io.BytesIO()
        to_rgb(content).save(converted, "JPEG" if image.format in ("JPEG", "MPO") else "PNG", quality=95)
    except Image.DecompressionBombError as error:
        raise ValueError(f"it is beyond the limit of {MOST_PIXELS:,} pixels, so scale it down") from error
    except (OSError, SyntaxError) as error:
        raise ValueError("it is damaged, or not a picture") from error
    return converted.getvalue()


def data_url(content: bytes) -> str:
    kind = next(kind for signature, kind in _SIGNATURES.items() if content.startswith(signature))
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def to_rgb(content: bytes) -> Any:
    """Decode an image as vLLM does: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
