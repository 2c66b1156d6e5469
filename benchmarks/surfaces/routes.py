"""The HTTP routes of `eloledger serve`, one request at a time on loopback. A route that is left out is an error."""

import http.client
import json
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pyarrow as pa
from harness import ELOLEDGER, command, seconds

import eloledger
from surfaces import Sample, Timing

_REPEATS = 9
_ARROW = "application/vnd.apache.arrow.stream"


def timings(sample: Sample) -> Iterator[Timing]:
    sample.write_ledger()
    eloledger.mastery(sample.ledger)
    with _serving(sample) as port, closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        token = command("token", sample.ledger, "--admin")
        yield Timing("token", token.seconds)
        headers = {"Authorization": f"Bearer {token.output.decode().strip()}"}

        def ask(method: str, path: str, body: bytes | pa.Buffer | None = None) -> bytes:
            kind = {"Content-Type": _ARROW if isinstance(body, pa.Buffer) else "application/json"}
            connection.request(
                method, path.format(learner_id=sample.learner, item_id=sample.item), body, headers | kind
            )
            answer = connection.getresponse()
            content = answer.read()
            assert answer.status == 200, f"{method} {path}: {content!r}"
            return content

        paths = json.loads(ask("GET", "/openapi.json"))["paths"]
        cases = [("GET", path, "", [None] * _REPEATS) for path in paths if "get" in paths[path]] + _changes(sample)
        assert {(method.upper(), path) for path in paths for method in paths[path]} == {case[:2] for case in cases}
        for method, path, what, bodies in cases:
            taken = [seconds(ask, method, path, body) for body in bodies]
            first = [f"the first took {taken[0] * 1000:,.1f} ms"] if len(taken) > 1 else []
            yield Timing(f"{method} {path}{what}", statistics.median(taken), notes=first)


def _changes(sample: Sample) -> list[tuple[str, str, str, list]]:
    def one() -> list[bytes]:
        return list(map(_json, sample.new_attempts(_REPEATS).to_pylist()))

    def many(rows: int) -> list[pa.Table]:
        return [sample.new_attempts(rows) for _ in range(_REPEATS)]

    return [
        ("POST", "/v1/attempts", ", one", one()),
        ("POST", "/v1/attempts", ", a list of 1,000", [_json(rows.to_pylist()) for rows in many(1000)]),
        ("POST", "/v1/attempts", ", an Arrow stream of 8,192", list(map(_stream, many(8192)))),
        ("POST", "/v1/answers", "", one()),
        ("POST", "/v1/items", "", [_json({"item_id": sample.item, "level": str(level)}) for level in range(_REPEATS)]),
        ("PUT", "/v1/learners/{learner_id}/timing", "", [_json({"untimed": it % 2 == 0}) for it in range(_REPEATS)]),
        ("DELETE", "/v1/items/{item_id}", "", [None]),
        ("DELETE", "/v1/learners/{learner_id}", "", [None]),
    ]


def _json(value: object) -> bytes:
    return json.dumps(value, default=lambda time: time.isoformat()).encode()


def _stream(rows: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows)
    return sink.getvalue()


@contextmanager
def _serving(sample: Sample) -> Iterator[int]:
    line = [*ELOLEDGER, "serve", sample.ledger, f"--runtime={sample.runtime}", "--port=0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE) as process:
        try:
            url = next(json.loads(event)["url"] for event in process.stderr if b'"listening"' in event)
            yield int(url.rpartition(":")[2])
        finally:
            process.terminate()
            process.communicate()
