"""Help that lists a command's options under headings."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from kaiki.cli.options import Decorator, several


class SectionedCommand(click.Command):
    def __init__(self, *given: Any, sections: Mapping[str, Sequence[Decorator]], **more: Any):
        """`sections` has the options under each heading. Any others stand under "Options"."""
        super().__init__(*given, **more)
        self._headings: dict[str | None, str] = {}
        for heading, options in sections.items():
            holder = click.command()(several(*options)(lambda: None))
            self.params += holder.params
            self._headings |= dict.fromkeys([option.name for option in holder.params], heading)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (entry := parameter.get_help_record(ctx)):
                heading = self._headings.get(parameter.name, "Options")
                sections.setdefault(heading, []).append(entry)
        for heading, entries in sections.items():
            with formatter.section(heading):
                formatter.write_dl(entries)
