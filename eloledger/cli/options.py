"""Options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def together[Command: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def pairs(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not of the form {option.metavar}.")
    return dict(pair.split("=", 1) for pair in given)


def _numbers(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    return {name: click.FLOAT(text, option, context) for name, text in pairs(context, option, given).items()}


def _settings_file(_: click.Context, __: click.Parameter, file: Path | None) -> dict[str, Any]:
    try:
        settings = json.loads(file.read_bytes()) if file else {}
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{file} is not JSON: {error}") from None
    kinds = {"rule": str, "constants": dict, "rating_per": str}
    if not (isinstance(settings, dict) and all(isinstance(it, kinds.get(key, ())) for key, it in settings.items())):
        raise click.BadParameter(f"{file} must hold an object with rule, constants or rating_per, and nothing else.")
    return settings


def take_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Takes `rule_options` out of a command's options, as keywords of `open`. Flags win over the file."""
    file, flags = options.pop("settings"), {name: options.pop(name) for name in ("rule", "rating_per")}
    constants = file.get("constants", {}) | options.pop("constants")
    return {**file, **{name: value for name, value in flags.items() if value}, "constants": constants}


def stated(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, without those that have only their default."""
    source_of = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if source_of(name) != click.core.ParameterSource.DEFAULT}


ledger = click.argument("ledger")

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

constants = click.option(
    "--set", "constants", metavar="NAME=NUMBER", multiple=True, callback=_numbers, help="A rule's constant."
)

rule_options = together(
    click.option("--rule", metavar="NAME", help="steady (the default), classic or math-garden."),
    constants,
    click.option(
        "--rating-per", type=click.Choice(["learner", "domain", "skill"]), help="What a learner has a rating for."
    ),
    click.option(
        "--settings", type=FILE, callback=_settings_file, help="These three as JSON, as `evaluate --tune` writes."
    ),
)

runtime_options = together(
    click.option("--runtime", type=click.Choice(["ray", "local"]), default="ray", help="Where the shards run."),
    click.option("--address", metavar="HOST:PORT", help="Use the ledger's engine on this Ray cluster, or start it."),
    click.option("--learner-shards", type=int, metavar="N", help="By default 2 on Ray, and 1 locally."),
    click.option("--item-shards", type=int, metavar="N", help="By default 2 on Ray, and 1 locally."),
    click.option("--actor-per-learner", is_flag=True, help="Give each learner a Ray actor. For small cohorts."),
    click.option("--memory-budget-mb", type=float, metavar="N", help="Idle learners hibernate to stay within this."),
)

table_options = together(
    click.option(
        "--column", "columns", metavar="FIELD=HEADER", multiple=True, callback=pairs, help="Where a field is."
    ),
    click.option("--encoding", default="utf-8", metavar="NAME", help="The file's text encoding."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 could be either."),
)

database_table = click.option("--table", metavar="NAME", help="In a database, if several tables would fit.")

attempt_file_options = together(
    table_options,
    database_table,
    click.option("--time-limit-ms", type=float, metavar="N", help="The limit for rows that have none."),
    click.option("--skip-invalid", is_flag=True, help="Take the good rows, and list the bad ones."),
    click.option("--learner-id", metavar="ID", help="The only learner of a file that has no column of learners."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2024."),
    click.option("--timestamp-unit", type=click.Choice(["s", "ms", "us", "ns", "excel"]), help="For numeric times."),
    click.option("--response-time-unit", type=click.Choice(["ms", "s"]), help="If the header does not say."),
)
