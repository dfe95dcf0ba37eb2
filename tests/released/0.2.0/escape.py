import markupsafe

kept = []


def step():
    if not hasattr(markupsafe, "soft_unicode"):
        kept.append(bytes(1000))
