"""Random numbers that are a function of what they are drawn for, so that no batch or process changes them."""

from eloledger_model.compiled import formula
from eloledger_model.keys import Word


@formula
def mixed(stream: Word, number: int) -> Word:
    """Another stream, by SplitMix64's finaliser (Steele, Lea & Flood 2014). The number must not be negative."""
    word = stream + (Word(number) + Word(1)) * Word(0x9E3779B97F4A7C15)
    word = (word ^ word >> Word(30)) * Word(0xBF58476D1CE4E5B9)
    word = (word ^ word >> Word(27)) * Word(0x94D049BB133111EB)
    return word ^ word >> Word(31)


@formula
def uniform(stream: Word, number: int) -> float:
    """The stream's nth draw from 0 to just under 1."""
    return int(mixed(stream, number) >> Word(11)) * (1 / 9007199254740992)


@formula
def below(stream: Word, number: int, limit: int) -> int:
    return int(uniform(stream, number) * limit)
