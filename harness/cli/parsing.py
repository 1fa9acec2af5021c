"""Click commands that reject the arguments that Click would silently discard."""

import click


class StrictCommand(click.Command):
    """Rejects an empty string value, and a repeated option unless it is declared `multiple`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            self._check_options(ctx, args)
        return super().parse_args(ctx, args)

    def _check_options(self, context: click.Context, args: list[str]) -> None:
        values, _, occurrences = self.make_parser(context).parse_args(list(args))
        # Nested contexts share `meta`, so this includes options before the command's name.
        seen_names = context.meta.setdefault("seen_option_names", set())
        for option in occurrences:
            if not isinstance(option, click.Option) or option.multiple:
                continue
            flags = "/".join([*option.opts, *option.secondary_opts])
            if option.name in seen_names:
                context.fail(f"{flags} was given more than once, and takes one value.")
            if option.type is click.STRING and values[str(option.name)] == "":
                context.fail(f"{flags} was given an empty value.")
            seen_names.add(option.name)


class StrictGroup(StrictCommand, click.Group):
    """A group whose options are validated like those of a `StrictCommand`."""
