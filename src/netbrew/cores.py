"""How many cores this process may really use."""

import os

import cv2


def usable_cores() -> int:
    return cv2.getNumberOfCPUs()  # unlike os.cpu_count, it heeds affinity and a container's quota


def arithmetic_threads() -> int:
    """As many as there are cores, unless OMP_NUM_THREADS asks for fewer."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(int(asked), usable_cores()) if asked.isdecimal() and int(asked) else usable_cores()
