from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Progress:
    iteration: int
    max_iter: int
    loss: float
    images_per_second: float
    seconds_left: float

    def describe(self) -> str:
        left = timedelta(seconds=round(self.seconds_left))
        return f"loss {self.loss:.4g}, {self.images_per_second:,.0f} images/s, {left} left"
