"""NDL's functions, each lowered to the graph's operators."""

from netbrew.formats.cntk.call import FUNCTIONS
from netbrew.formats.cntk.functions import arithmetic, criteria, leaves, normalization, shaping, windows  # noqa: F401

UNSUPPORTED = frozenset(
    """
    cbcewithsm classbasedcrossentropywithsoftmax clip columnwisecrossproduct cos cosdistancewithnegativesamples cosine
    coswithnegsamples crop diagonal dummycriterion equal floor greater greaterequal hardmax if khatriraoproduct less
    lessequal logplus maxunpooling notequal reconciledynamicaxis roipooling sequencewithsoftmax sewithsm sin
    """.split()  # noqa: SIM905
)
"""CNTK had these too."""

__all__ = ["FUNCTIONS", "UNSUPPORTED"]
