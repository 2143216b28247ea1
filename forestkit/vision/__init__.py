"""Finding objects in images with a cascade, after Viola and Jones."""

from forestkit.vision._detector import Detector

__all__ = ["Detector"]
