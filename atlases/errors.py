"""The errors for image files and atlases that the user can mend."""


class AtlasError(ValueError):
    """An atlas is at fault. The message says where, what, and what to do."""


class ImageError(AtlasError):
    """An image file cannot be read, or its header cannot be believed."""
