"""Results recorded from the real frameworks, and real Caffe. Both are optional: tests skip without them."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REFERENCE = Path(os.environ.get("NETBREW_TEST_REFERENCE", ROOT.parent / "shared" / "reference"))
CAFFE = Path(os.environ.get("NETBREW_TEST_CAFFE", ROOT / ".tools" / "caffe"))

needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="no reference data: set NETBREW_TEST_REFERENCE")
needs_caffe = pytest.mark.skipif(not (CAFFE / "bin" / "caffe").exists(), reason="no Caffe: set NETBREW_TEST_CAFFE")


def recorded(pattern):
    """The paths that match, as test parameters; one skipped parameter where there is no reference data."""
    if not REFERENCE.is_dir():
        return [pytest.param(None, marks=needs_reference)]
    paths = sorted(REFERENCE.glob(pattern))
    assert paths, f"the reference data has no {pattern}"
    return [pytest.param(path, id=str(path.relative_to(REFERENCE))) for path in paths]
