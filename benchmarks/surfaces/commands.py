"""The commands, each from a cold process."""

from collections.abc import Iterator

from harness import command, scratch, show, target

from surfaces import QUERY, Sample, Timing

SMALL_ROWS = 1000


def timings(sample: Sample) -> Iterator[Timing]:
    ledger, learner, log, export = sample.ledger, sample.learner, sample.write_csv(), sample.beside("export.parquet")
    (catalog := sample.beside("items.csv")).write_text(f"item_id,level\n{sample.item},3\n")
    sample.write_ledger()
    several_learners = sample.workload.learners > 1
    cases = [
        (True, "replay", ledger),
        (True, "sql", ledger, QUERY),
        (True, "report", ledger, sample.beside("report.html")),
        (True, "export", ledger, export),
        (True, "audit", export),
        (True, "what-if", ledger, "--rule=classic"),
        (True, "restore", ledger, sample.beside("restored")),
        (True, "evaluate", log, "--model=steady", *(() if several_learners else ("--test", log))),
        (True, "fit", ledger),
        (True, "mastery", ledger),
        (False, "progress", ledger, learner),
        (False, "explain", ledger, "--learner", learner),
        (False, "status", ledger),
        (False, "rule", ledger),
        (False, "next", ledger, learner),
        (False, "register", ledger, catalog),
        (False, "trial", ledger, "--staircase-share=0.5"),
        (True, "void", ledger, sample.item),
        (True, "erase", ledger, learner),
    ]
    for per_row, name, *arguments in cases:
        done = command(name, *arguments)
        has_target = name in ("sql", "replay") and sample.rows <= SMALL_ROWS
        notes = [f"{done.peak_mb:,.0f} MB", target(done.seconds, under=2, unit=" s") if has_target else ""]
        yield Timing(name, done.seconds, per_row, notes)


def show_fixed() -> None:
    help_seconds = min(command("--help").seconds for _ in range(3))
    show("  --help", f"{help_seconds:.2f} s", target(help_seconds, under=0.3, unit=" s"))
    with scratch() as ledger:
        first = command("simulate", ledger, "--runtime=local", ELOLEDGER_CACHE_DIR=str(ledger.with_name("kernels")))
        said = "says that it is compiling" if b"Compiling" in first.messages else "MISSED: does not say it is compiling"
        show("  simulate, with nothing compiled", f"{first.seconds:.2f} s", said)
        for arguments in (
            ["simulate", ledger.with_name("demo")],
            ["scenarios"],
            ["plan"],
            ["loadtest", "--rate=500", "--seconds=2"],
            *(["experiment", name, "--seeds=2"] for name in ("lost-updates", "staircase", "guessing", "cold-start")),
        ):
            name = " ".join(part for part in arguments if isinstance(part, str))
            show(f"  {name}", f"{command(*arguments).seconds:.2f} s")
