import hypothesis
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from eloledger.service.routes import ROUTES
from tests.traffic import attempts

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(served, engine):
    engine.submit(attempts(200))
    schema = schemathesis.openapi.from_dict(served.game.get("/openapi.json").json())
    schema.validate()
    operations = [found.ok() for found in schema.get_all_operations()]
    assert sorted(it.label for it in operations) == sorted(it.name for it in ROUTES)
    for operation in operations:
        _fuzz(operation, served)


def _fuzz(operation, served):
    modes = list(schemathesis.GenerationMode) if operation.body else [schemathesis.GenerationMode.POSITIVE]

    @hypothesis.given(hypothesis.strategies.one_of(operation.as_strategy(generation_mode=mode) for mode in modes))
    @hypothesis.settings(
        max_examples=10,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    def check(case):
        headers = {"Authorization": served.admin.headers["Authorization"]}
        case.call_and_validate(served.server.url, headers=headers, checks=CHECKS, proxies={"all": ""})

    check()
