"""The sizes past which a run is refused at once, instead of running out of memory later."""

MAX_CLASSES = 2000
MAX_SOURCES = 100_000
MAX_DECODER_CELLS = 200_000_000  # sources x classes x classes, for IDNC's confusion matrices
MAX_TEXT = 10_000_000  # characters
MAX_PIXELS = 175_000_000  # under the count at which Pillow itself refuses
