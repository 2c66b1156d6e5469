"""Independent pieces of work as Ray tasks, one to a core. They give what plain calls would, errors included."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from eloledger_actors.on_ray.embedded import embedded_ray
from eloledger_model.errors import UnavailableError


def map_on_ray[T, U](function: Callable[[T], U], inputs: Iterable[T]) -> Iterator[U]:
    """`map`, in order. The function must be safe to repeat. It is sent once, with whatever a `partial` binds to it."""
    with embedded_ray():
        import ray

        task: Any = ray.remote(num_cpus=1)(_call)
        shared = ray.put(function)
        waiting = [task.remote(shared, value) for value in inputs][::-1]
        try:
            while waiting:
                yield ray.get(waiting.pop())
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise UnavailableError(f"A Ray task was lost: {error}") from error
        finally:
            for unwanted in waiting:
                ray.cancel(unwanted)


def _call[T, U](function: Callable[[T], U], value: T) -> U:
    return function(value)
