"""The templates of what `explain` writes."""

import jinja2

from leakmatrix.text import fenced


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("leakmatrix.explain"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(fenced=fenced, repr=repr)
    return environment.get_template(template).render(values)
