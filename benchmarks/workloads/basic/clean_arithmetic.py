"""Do a little arithmetic and keep nothing."""


def step() -> None:
    sum(range(100))
