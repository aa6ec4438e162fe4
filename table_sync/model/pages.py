"""Renders a report as one page that runs no script and loads nothing."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render_page(package: str, template: str, **values: object) -> str:
    """The template is in the package's folder `templates`."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("table_sync.model")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(values)
