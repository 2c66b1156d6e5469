"""The tables of a scenario, with their defaults and ranges."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Positive = Annotated[float, Meta(ge=0.001, le=1e6)]
Milliseconds = Annotated[float, Meta(ge=0, le=60_000)]
Minute = Annotated[float, Meta(ge=0, le=24 * 60)]

MOST_OBJECTS = 4096
Objects = Annotated[int, Meta(ge=1, le=MOST_OBJECTS)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Cheats(Table, frozen=True):
    """A share of the learners, and how they cheat."""

    learners: Share
    style: Literal["mash", "timeout", "hint", "stall"] = "mash"
    when: Literal["any", "unsure", "stuck"] = "any"
    how_often: Share = 1.0


class Learners(Table, frozen=True):
    count: Annotated[int, Meta(ge=1, le=5_000_000)] = 100_000
    paces: dict[Literal["model", "fast", "slow"], Amount] = field(
        default_factory=lambda: {"model": 0.6, "fast": 0.2, "slow": 0.2}
    )
    growth_logits: Annotated[float, Meta(ge=0, le=10)] = 1.0
    forgetting: Share = 0.05
    """The share of their practice that learners lose between two sessions."""
    cheats: tuple[Cheats, ...] = ()
    ledger: str | None = None
    """Abilities, paces and the bank are fitted from this ledger, which is only read."""

    def __post_init__(self) -> None:
        if not sum(self.paces.values()):
            raise ValueError("paces needs a weight above 0")
        if sum(cheats.learners for cheats in self.cheats) > 1 + 1e-9:
            raise ValueError("The cheats add up to more than all the learners")


class Bank(Table, frozen=True):
    items: Annotated[int, Meta(ge=1, le=1_000_000)] = 500
    skills: Annotated[int, Meta(ge=1, le=10_000)] = 1
    option_count: Annotated[int, Meta(ge=0, le=100)] = 0
    file: str | None = None
    """A catalog, as `register` takes, in place of the three above."""

    def __post_init__(self) -> None:
        if self.option_count == 1:
            raise ValueError("option_count is 0 for typed answers, or else at least 2")


class Traffic(Table, frozen=True):
    """Minutes count from `opens_at_hour`."""

    opens_at_hour: Annotated[float, Meta(ge=0, le=24)] = 8.0
    hours: Annotated[float, Meta(ge=0.01, le=24)] = 8.0
    sessions_per_learner: Annotated[float, Meta(ge=0.001, le=100)] = 2.0
    attempts_per_session: Annotated[float, Meta(ge=1, le=10_000)] = 25.0
    think_seconds: Annotated[float, Meta(ge=0.01, le=600)] = 12.0
    """The mean time from one of a learner's answers to their next."""
    class_share: Share = 0.8
    """Of the sessions, those that start with a lesson. The rest start at any time."""
    class_size: Annotated[int, Meta(ge=1, le=10_000)] = 25
    lesson_minutes: Annotated[tuple[Minute, ...], Meta(min_length=1)] = (60, 60, 120, 195, 300, 360)
    """When lessons start. Each class draws from this list, so a repeat doubles a time's weight."""
    class_spread_seconds: Annotated[float, Meta(ge=0, le=3600)] = 180.0
    child_spread_seconds: Annotated[float, Meta(ge=0, le=3600)] = 20.0
    """How late a class starts after the bell, and a child after their class, on average."""
    hot_items: Annotated[int, Meta(ge=1, le=1_000_000)] = 5
    hot_share: Share = 0.1
    retry_share: Share = 0.01
    retry_seconds: Annotated[float, Meta(ge=0, le=3600)] = 2.0
    offline_share: Share = 0.02
    offline_minutes: Minute = 45.0
    upload_per_second: Positive = 10.0


class Platform(Table, frozen=True):
    """Durable Objects and D1."""

    item_shards: Objects = 16
    databases: Objects = 1
    shared_threads: Annotated[int, Meta(ge=0, le=MOST_OBJECTS)] = 0
    """0 gives each object a thread of its own, as Cloudflare does. One workerd process has 1."""
    network_ms: Milliseconds = 30.0
    hop_ms: Milliseconds = 4.0
    learner_ms: Milliseconds = 0.5
    item_ms: Milliseconds = 1.0
    write_ms: Milliseconds = 10.0
    cold_start_ms: Milliseconds = 20.0
    hibernate_seconds: Amount = 10.0
    variation: Annotated[float, Meta(ge=0, le=3)] = 0.5
    """The standard deviation of every duration, over its mean."""
    queue_seconds: Positive = 10.0
    query_ms: Milliseconds = 1.0
    rows_per_insert: Annotated[int, Meta(ge=1, le=5)] = 1
    database_gb: Positive = 10.0
    row_bytes: Positive = 118.0
    object_bytes: Amount = 16_384.0
    rows_read_per_attempt: Amount = 3.0
    rows_written_per_attempt: Amount = 5.0
    object_gb: Amount = 0.128
    billed_until_hibernation: bool = False


class Prices(Table, frozen=True):
    """Cloudflare's paid plan, in dollars, with what it includes each month."""

    as_of: str = "2026"
    per_million_requests: Amount = 0.15
    included_requests: Amount = 1e6
    per_million_gb_seconds: Amount = 12.5
    included_gb_seconds: Amount = 400_000.0
    per_million_rows_read: Amount = 0.001
    included_rows_read: Amount = 25e9
    per_million_rows_written: Amount = 1.0
    included_rows_written: Amount = 50e6
    per_object_gb: Amount = 0.2
    per_database_gb: Amount = 0.75
    included_gb: Amount = 5.0


class Goals(Table, frozen=True):
    p99_ms: Positive = 250.0
    d1_lag_ms: Positive = 1000.0
    most_utilisation: Annotated[float, Meta(gt=0, le=1)] = 0.7
    days_per_month: Annotated[float, Meta(gt=0, le=31)] = 20.0
    months_kept: Annotated[float, Meta(gt=0, le=600)] = 12.0


class Experiment(Table, frozen=True):
    seeds: Annotated[int, Meta(ge=2, le=1000)] = 5
    learners: Annotated[int, Meta(ge=10, le=100_000)] = 400
    attempts_per_learner: Annotated[int, Meta(ge=20, le=10_000)] = 200
    workers: Annotated[int, Meta(ge=1, le=256)] = 8
    """Requests in progress at once, in `lost-updates`."""
    trusted_within_points: Positive = 52.0
    trusted_share: Annotated[float, Meta(gt=0, lt=1)] = 0.8


class Scenario(Table, frozen=True):
    name: str = "scenario"
    description: str = ""
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0
    learners: Learners = field(default_factory=Learners)
    bank: Bank = field(default_factory=Bank)
    traffic: Traffic = field(default_factory=Traffic)
    platform: Platform = field(default_factory=Platform)
    prices: Prices = field(default_factory=Prices)
    goals: Goals = field(default_factory=Goals)
    experiment: Experiment = field(default_factory=Experiment)
