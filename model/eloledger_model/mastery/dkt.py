"""Deep Knowledge Tracing (Piech et al. 2015): an LSTM reads a learner's answers, and predicts each skill's next one.

It runs on one thread, because sums that are split between threads differ with their number.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse
import torch
from torch import Tensor, nn

from eloledger_model.mastery.base import Effort, Model
from eloledger_model.mastery.practice import Practice, grouped
from eloledger_model.state import Array

EMBEDDING = 64
HIDDEN = 96
DROPOUT = 0.3
LEARNING_RATE = 0.01
WINDOW = 200
"""Training cuts histories into pieces of this length. Prediction carries the state through a whole history."""
WINDOWS_A_BATCH = 32
MOST_EPOCHS = 30
MOST_SETBACKS = 3
"""An epoch that does not improve on the best is undone, and slows the learning. This many end the training."""
CHECKED_SHARE = 0.1
"""Of the learners, kept out of the training to judge each epoch."""

_NOTHING = -1
"""The row before a learner's first, and after their last."""


class Histories(NamedTuple):
    """In both matrices, a row spreads a weight of 1 over an attempt's skills. The extra last row is empty."""

    asked: scipy.sparse.csr_array
    answered: scipy.sparse.csr_array
    """Has two columns to a skill: wrong, and right."""
    correct: Array
    order: Array
    """The attempts, learner by learner."""
    starts: Array

    @classmethod
    def of(cls, practice: Practice, skills: pa.ChunkedArray) -> Histories:
        rows, skill = practice.tag_rows, practice.skill.among(skills)[practice.skill.codes]
        rows, skill = rows[skill >= 0], skill[skill >= 0]
        weights = (1 / np.bincount(rows)[rows]).astype(np.float32)
        height = len(practice) + 1
        return cls(
            scipy.sparse.csr_array((weights, (rows, skill)), (height, len(skills))),
            scipy.sparse.csr_array((weights, (rows, 2 * skill + practice.correct[rows])), (height, 2 * len(skills))),
            practice.correct,
            *grouped(practice.learner.codes, len(practice.learner.ids)),
        )

    def window(self, learners: Array, offsets: Array) -> tuple[Array, Array]:
        """Grids of time by learner: the attempts from these offsets on, and the attempt before each."""
        first, end = self.starts[learners], self.starts[learners + 1]
        places = first + offsets + np.arange(-1, min(WINDOW, (end - first - offsets).max() + 1))[:, None]
        rows = np.where((first <= places) & (places < end), self.order.take(places, mode="clip"), _NOTHING)
        return rows[1:], rows[:-1]


class Network(nn.Module):
    def __init__(self, skill_count: int) -> None:
        super().__init__()
        self.answers = nn.Parameter(0.3 * torch.randn(2 * skill_count, EMBEDDING))
        self.memory = nn.LSTM(EMBEDDING, HIDDEN)
        self.dropout = nn.Dropout(DROPOUT)
        # A skill's readout adds to the shared one, which is all that a skill unseen in training gets.
        self.shared = nn.Parameter(torch.zeros(HIDDEN + 1))
        self.skills = nn.Parameter(0.03 * torch.randn(skill_count, HIDDEN + 1))

    def recall(
        self, histories: Histories, before: Array, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        inputs = _mixed(histories.answered[before.ravel()], self.answers).view(*before.shape, EMBEDDING)
        hidden, after = self.memory(inputs, state)
        return hidden, after

    def logits(self, hidden: Tensor, asked: scipy.sparse.csr_array) -> Tensor:
        readout = self.shared + _mixed(asked, self.skills)
        return (self.dropout(hidden) * readout[:, :-1]).sum(1) + readout[:, -1]


class Dkt(Model):
    @classmethod
    def fit(cls, name: str, practice: Practice, effort: Effort) -> Self:
        skills = pa.table({"skill_id": practice.skill.ids})
        with _private_torch(effort.seed):
            network = Network(len(skills))
            _train(network, Histories.of(practice, skills["skill_id"]), np.random.default_rng(effort.seed))
        return cls(name, {"skills": skills, "network": pa.table({"weight": _weights(network).numpy()})})

    def predict(self, practice: Practice) -> Array:
        histories = Histories.of(practice, self.tables["skills"]["skill_id"])
        with _private_torch():
            logits, _ = _read(self._network(), histories, np.arange(len(practice.learner.ids)))
        return torch.from_numpy(logits).double().sigmoid().numpy()

    def mastery(self, practice: Practice) -> pa.Table:
        skills, traces = self.tables["skills"]["skill_id"], practice.traces
        skill = practice.skill.among(skills)[traces.skill]
        choices = scipy.sparse.eye_array(len(skills) + 1, len(skills), dtype=np.float32, format="csr")
        chances = np.empty(len(skill))
        with _private_torch(), torch.no_grad():
            network = self._network()
            _, hidden = _read(network, Histories.of(practice, skills), np.arange(len(practice.learner.ids)))
            for part in (slice(start, start + 65536) for start in range(0, len(skill), 65536)):
                logits = network.logits(torch.from_numpy(hidden[traces.learner[part]]), choices[skill[part]])
                chances[part] = logits.double().sigmoid().numpy()
        return practice.summary(mastery=chances, p_correct=chances)

    def _network(self) -> Network:
        network = Network(len(self.tables["skills"]))
        _restore(network, torch.tensor(self.tables["network"]["weight"].to_numpy()))
        return network


def _train(network: Network, histories: Histories, random: np.random.Generator) -> None:
    learners = random.permutation(len(histories.starts) - 1)
    checked, trained = np.split(learners, [int(CHECKED_SHARE * len(learners))])
    checked = checked if len(checked) else trained
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    best_loss, best, setbacks = np.inf, _weights(network), 0
    for _ in range(MOST_EPOCHS):
        _epoch(network, optimizer, histories, trained, random)
        logits, _ = _read(network, histories, checked)
        read = ~np.isnan(logits)
        loss = np.logaddexp(0, np.where(histories.correct, -logits, logits)[read]).mean(dtype=np.float64)
        if loss < best_loss:
            best_loss, best = loss, _weights(network)
            continue
        _restore(network, best)
        optimizer.param_groups[0]["lr"] /= 3
        if (setbacks := setbacks + 1) == MOST_SETBACKS:
            break


def _epoch(
    network: Network,
    optimizer: torch.optim.Optimizer,
    histories: Histories,
    learners: Array,
    random: np.random.Generator,
) -> None:
    lengths = np.diff(histories.starts)[learners]
    counts = -(-lengths // WINDOW)
    offsets = WINDOW * (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))
    learners, lengths = np.repeat(learners, counts), np.minimum(np.repeat(lengths, counts) - offsets, WINDOW)
    # Windows of about the same length go together, so that little of a batch is padding.
    by_length = np.argsort(lengths * random.uniform(0.9, 1.1, len(lengths)))
    batches = np.array_split(by_length, -(-len(by_length) // WINDOWS_A_BATCH))
    network.train()
    for batch in (batches[number] for number in random.permutation(len(batches))):
        rows, before = histories.window(learners[batch], offsets[batch])
        hidden, _ = network.recall(histories, before)
        logits = network.logits(hidden.flatten(0, 1), histories.asked[rows.ravel()])
        correct, real = (torch.from_numpy(each).float().ravel() for each in (histories.correct[rows], rows >= 0))
        loss = nn.functional.binary_cross_entropy_with_logits(logits, correct, real, reduction="sum")
        optimizer.zero_grad()
        torch.autograd.backward(loss / (WINDOW * WINDOWS_A_BATCH))
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()


def _read(network: Network, histories: Histories, learners: Array) -> tuple[Array, Array]:
    """The logit of each attempt by these learners (NaN for others), and their hidden states after their last."""
    lengths = np.diff(histories.starts)
    logits = np.full(len(histories.correct) + 1, np.nan, np.float32)
    last = np.zeros((len(lengths), HIDDEN), np.float32)
    by_length = learners[np.argsort(lengths[learners], kind="stable")]
    network.eval()
    with torch.no_grad():
        for start in range(0, len(by_length), WINDOWS_A_BATCH):
            batch, state = by_length[start : start + WINDOWS_A_BATCH], None
            for offset in range(0, lengths[batch].max() + 1, WINDOW):
                rows, before = histories.window(batch, np.full(len(batch), offset))
                hidden, state = network.recall(histories, before, state)
                logits[rows.ravel()] = network.logits(hidden.flatten(0, 1), histories.asked[rows.ravel()]).numpy()
                time, ended = np.nonzero((rows == _NOTHING) & (before != _NOTHING))
                last[batch[ended]] = hidden.numpy()[time, ended]
    return logits[:-1], last


def _mixed(shares: scipy.sparse.csr_array, vectors: Tensor) -> Tensor:
    """`shares @ vectors`."""
    columns, starts = (torch.from_numpy(each).long() for each in (shares.indices, shares.indptr[:-1]))
    weights = torch.from_numpy(shares.data)
    return nn.functional.embedding_bag(columns, vectors, starts, mode="sum", per_sample_weights=weights)


def _weights(network: Network) -> Tensor:
    return nn.utils.parameters_to_vector(network.parameters()).detach()


def _restore(network: Network, weights: Tensor) -> None:
    nn.utils.vector_to_parameters(weights.clone(), network.parameters())


@contextmanager
def _private_torch(seed: int = 0) -> Iterator[None]:
    """Leaves the caller's random numbers and thread count as they were."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
