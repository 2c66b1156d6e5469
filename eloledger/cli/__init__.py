"""The `eloledger` command. A command's module imports the engine only when it runs, so that help is quick.

Exit status: 0 done, 1 an audit found a difference or damage, 2 bad input or usage, 3 anything else failed.
"""

import gc
import io
import json
import signal
import sys
import traceback

import click

from eloledger.cli import (
    catalog,
    cluster,
    evaluate,
    exchange,
    explain,
    importing,
    mastery,
    questions,
    replay,
    report,
    serve,
    simulate,
    sql,
    status,
    undoing,
    what_if,
)
from eloledger.cli.output import printable
from eloledger_model.errors import DamagedLedgerError, EloledgerError, InputError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(package_name="eloledger")
def eloledger() -> None:
    """Elo ratings for adaptive learning, with a ledger that replays bit for bit.

    \b
    Try it:
      eloledger simulate demo
      eloledger replay demo
      eloledger sql demo "SELECT * FROM learners LIMIT 5"
    """


for command in (
    simulate.simulate,
    questions.plan,
    questions.loadtest,
    questions.experiment,
    questions.scenarios,
    questions.trial,
    importing.import_,
    replay.replay,
    replay.restore,
    explain.explain,
    what_if.what_if,
    undoing.void,
    undoing.erase,
    sql.sql,
    report.report,
    cluster.cluster,
    exchange.audit,
    exchange.export,
    evaluate.evaluate,
    serve.serve,
    serve.token,
    status.status,
    catalog.register,
    catalog.next_,
    catalog.rule,
    mastery.mastery,
    mastery.progress,
    mastery.fit,
):
    eloledger.add_command(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the ledger is closed, as after Ctrl-C.
    # Our libraries load 200,000 objects. Walking them, on the way in and out, would take a third of a short run.
    gc.set_threshold(50_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    try:
        return int(eloledger.main(arguments, "eloledger", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return 2
    except click.Abort:
        return _fail(arguments, "Interrupted. Every acknowledged attempt is safe.", 3)
    except InputError as error:
        return _fail(arguments, str(error), 2)
    except DamagedLedgerError as error:
        return _fail(arguments, str(error), 1)
    except (EloledgerError, OSError, MemoryError) as error:
        return _fail(arguments, str(error) or "Out of memory.", 3)
    except Exception as error:
        traceback.print_exc()
        return _fail(arguments, f"This is a fault in eloledger: {error!r}", 3)


def _fail(arguments: list[str], message: str, status: int) -> int:
    click.echo(f"Error: {printable(message)}", err=True)
    if "--json" in arguments:
        click.echo(json.dumps({"ok": False, "error": message}))
    return status
