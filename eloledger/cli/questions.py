"""The commands that answer a team's questions before launch."""

import tomllib
from typing import TYPE_CHECKING, Any

import click

import eloledger
from eloledger.cli import options
from eloledger.cli.opening import open_existing
from eloledger.cli.output import compiling_notice, printable, progress_bar, show, show_json

if TYPE_CHECKING:
    from eloledger.questions.sheets import Listing, Sheet

_WIDTH = 110


def _changes(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    def value_of(text: str) -> Any:
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError, RecursionError:
            return text  # A shell has taken the quotes from around a path.

    return {name.strip(): value_of(text) for name, text in options.pairs(context, option, given).items()}


_scenario_options = options.together(
    click.argument("scenario", required=False),
    click.option(
        "--set", "changes", metavar="TABLE.NAME=VALUE", multiple=True, callback=_changes, help="A scenario's setting."
    ),
    click.option("--seed", type=int, metavar="N", help="In place of the scenario's."),
    click.option("--out", "--html", metavar="FILE", help="Write a page with plots here."),
    options.as_json,
)


@click.command()
@click.argument("name", required=False)
def scenarios(name: str | None) -> None:
    """List the shipped scenarios, or print one to start from."""
    from eloledger_simulation.scenarios import read_scenario, shipped

    if name is None:
        show("Scenarios:", {known: read_scenario(known).description for known in shipped()})
    elif name in shipped():
        click.echo(shipped()[name], nl=False)
    else:
        raise eloledger.InputError(f"There is no scenario {name!r}. There are {', '.join(shipped())}.")


@click.command()
@_scenario_options
def plan(as_json: bool, **given: Any) -> None:
    """Simulate the design on Durable Objects and D1.

    Gives latency, the first bottleneck, the shards and databases needed, and the monthly cost. SCENARIO is a TOML
    file or a name from `eloledger scenarios`, by default school-day. Time is virtual, and nothing is contacted.
    """
    from eloledger.questions.planning import sheet_of

    with progress_bar("Planning"):
        made = eloledger.plan(**_keywords(given))
    return show_json(made) if as_json else _show_sheet(sheet_of(made))


@click.command()
@_scenario_options
@click.option("--rate", type=float, metavar="N", help="Attempts a second. By default, the scenario's busiest stretch.")
@click.option("--seconds", type=float, metavar="N", help="How long a step lasts. By default 10, and 3 in a ramp.")
@click.option("--ramp", is_flag=True, help="Find the highest rate that meets the goal.")
@click.option("--p99-ms", type=float, metavar="N", help="The goal. By default, the scenario's.")
@click.option("--http", is_flag=True, help="Send through a server of the test's own, a request for each attempt.")
@click.option("--generators", default=0, metavar="N", help="Send from this many Ray tasks, over HTTP.")
@click.option("--chaos", is_flag=True, help="Kill shards of the test's own engine on the way.")
@click.option("--url", metavar="URL", help="A running `serve` to test. It needs --ledger.")
@click.option(
    "--ledger", metavar="LEDGER", help="The server's ledger, or a new one to keep. By default, a scratch one."
)
@click.option("--write-synthetic-learners", is_flag=True, help="Allow a ledger that exists. They stay in it for good.")
@options.runtime_options
@click.option("--rule", metavar="NAME", help="steady (the default), classic or math-garden.")
def loadtest(as_json: bool, **given: Any) -> int:
    """Send open-loop traffic to the real engine, then audit it.

    Latency counts from when each request was due. SCENARIO is a TOML file or a name from `eloledger scenarios`. The
    exit status is 1 if the audit fails, and 0 whether or not the goal is met.
    """
    from eloledger.questions.load_results import sheet_of

    with progress_bar("Testing") as progress:
        done = eloledger.loadtest(progress=progress, **_keywords(options.stated(given)))
    show_json(done) if as_json else _show_sheet(sheet_of(done))
    return int(not done.ok)


@click.command()
@click.argument("name", type=click.Choice(["lost-updates", "staircase", "guessing", "cold-start"]))
@_scenario_options
@click.option("--seeds", type=int, metavar="N", help="How many runs the intervals are over. By default, 5.")
@click.option("--rule", metavar="NAME", help="For guessing and cold-start: steady, classic or math-garden.")
@click.option("--runtime", type=click.Choice(["ray", "local"]), help="For lost-updates. By default, ray.")
def experiment(as_json: bool, **given: Any) -> None:
    """Put a question to synthetic learners, over several seeds.

    \b
    lost-updates  What does read-modify-write on SQLite lose, and what do the actors?
    staircase     Does adaptive selection suit items better than a fixed staircase?
    guessing      Does any way of not trying earn a higher rating?
    cold-start    How many responses until a new item can be trusted?
    """
    from eloledger.questions.experiment_sheets import sheet_of

    with progress_bar("Experimenting") as progress:
        result = eloledger.experiment(progress=progress, **_keywords(given))
    return show_json(result) if as_json else _show_sheet(sheet_of(result))


@click.command()
@options.ledger
@click.option("--staircase-share", type=float, metavar="SHARE", help="Start a trial, or with 0 end it.")
@click.option("--salt", default="1", metavar="TEXT", help="Another salt deals the learners anew.")
@options.as_json
def trial(ledger: str, staircase_share: float | None, salt: str, as_json: bool) -> None:
    """Put a share of the learners on a fixed staircase, or compare the arms."""
    from eloledger.questions.sheets import Listing

    if staircase_share is not None:
        with open_existing(ledger) as engine:
            engine.set_trial(staircase_share, salt)
    with compiling_notice():
        arms = eloledger.compare_arms(ledger)
    if arms is None:
        raise eloledger.InputError(f"{ledger} has had no trial. Start one with --staircase-share 0.5.")
    if as_json:
        return show_json(arms)
    heading = (
        f"The trial {'is running' if arms.running else 'has ended'}, with {arms.staircase_share:.0%} on the staircase"
    )
    return _show_listing(Listing(heading, ("", "adaptive", "staircase", "difference (95% interval)"), arms.rows()))


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    shortcuts = {"seed": given.pop("seed", None), "experiment.seeds": given.pop("seeds", None)}
    return given | {
        "changes": given.get("changes", {}) | {name: it for name, it in shortcuts.items() if it is not None}
    }


def _show_sheet(sheet: Sheet) -> None:
    show(click.wrap_text(sheet.answer, _WIDTH), {label.lower(): value for label, value in sheet.figures.items()})
    click.echo("\n" + printable(click.wrap_text(" ".join(sheet.notes), _WIDTH)))
    for listing in sheet.listings:
        click.echo()
        _show_listing(listing)


def _show_listing(listing: Listing) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, 0, 0, 2))
    for number, heading in enumerate(listing.columns):
        table.add_column(heading, justify="left" if number < listing.text_columns else "right", overflow="fold")
    for row in listing.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    click.echo(printable(listing.heading) + ":")
    console = Console()
    console.width = console.width if console.is_terminal else _WIDTH
    console.print(table)
