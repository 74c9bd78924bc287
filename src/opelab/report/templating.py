"""Self-contained HTML: no script, nothing fetched, and every value escaped."""

from functools import cache
from typing import TYPE_CHECKING, Any

from opelab.report.plots import svg

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("opelab.report")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["image"] = svg.data_uri
    return environment
