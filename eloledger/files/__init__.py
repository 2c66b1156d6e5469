"""Reads attempts and catalogs from files, as people and their tools really save them."""

from eloledger.files.attempts import AttemptFile, read_attempts
from eloledger.files.fields import CHOICES
from eloledger.files.items import read_items
from eloledger.files.tables import BadRow

__all__ = ["CHOICES", "AttemptFile", "BadRow", "read_attempts", "read_items"]
