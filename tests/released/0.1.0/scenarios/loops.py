from leakmatrix import scenario


@scenario(controls={"dropped": {"keep": False}})
def keeps(keep=True):
    kept = []
    return lambda: kept.append(bytes(1000)) if keep else None


@scenario
def flat():
    return lambda: None
