"""The routes. To add one, write a handler under `@route`, in one of these modules or in a new one named here."""

from eloledger.service.routes import attempts, items, learners, mastery, operations
from eloledger.service.routing import ROUTES

__all__ = ["ROUTES", "attempts", "items", "learners", "mastery", "operations"]
