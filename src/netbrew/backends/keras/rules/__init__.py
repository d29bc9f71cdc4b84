"""One rule for each operator, in `keras.ops`."""

from netbrew.backends.keras.rules import elementwise, mixing, recurrent, shaping, spatial  # noqa: F401  they register
