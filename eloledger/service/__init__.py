"""The HTTP API: a thin shell that reaches the engine only through `Engine` and its session.

`server` runs it, `app` admits each request, and `routes` answer. It is bare ASGI on uvicorn, because a request's own
cost decides the throughput, and a framework would nearly double it.
"""
