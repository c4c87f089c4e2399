"""The names most like each name, by the cosine of TF-IDF vectors of words and their n-grams."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from undercut.core.arrays import Floats, Ints
from undercut.core.runner import Progress
from undercut.panel.matching.descriptions import Description, size_terms

GRAMS = (3, 4)
NEIGHBOURS = 5
POSTINGS = 5_000
"""A name is looked up by its rarest terms, until together they occur this often. That bounds the work."""
SHORTLIST = 3
"""The look-up finds this many times the neighbours needed, and all their terms then rank them."""
BATCH = 2_000


def vectors(descriptions: Sequence[Description]) -> sparse.csr_matrix:
    """A row of unit length for each name."""
    counts, terms = _incidence(chain(one.words, one.codes, size_terms(one)) for one in descriptions)
    matrix = counts @ _incidence(map(_grams, terms))[0]
    frequency = np.bincount(matrix.indices, minlength=matrix.shape[1])
    weights = (1 + np.log((1 + matrix.shape[0]) / (1 + frequency))).astype(np.float32)
    matrix.data = weights[matrix.indices]
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1)).A1
    matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
    matrix.sort_indices()
    return sparse.csr_matrix(matrix)


def _grams(term: str) -> list[str]:
    if "=" in term:
        # As weighty as a short word.
        return [f"{term}:{n}" for n in range(4)]
    padded = f" {term} "
    return [padded, *(padded[start : start + n] for n in GRAMS for start in range(len(padded) - n + 1))]


def _incidence(rows: Iterable[Iterable[str]]) -> tuple[sparse.csr_matrix, list[str]]:
    index: dict[str, int] = {}
    columns, ends = [], [0]
    for row in rows:
        columns += [index.setdefault(term, len(index)) for term in row]
        ends.append(len(columns))
    shape = (len(ends) - 1, max(1, len(index)))
    return sparse.csr_matrix((np.ones(len(columns), np.float32), columns, ends), shape), list(index) or [""]


def similar_pairs(
    matrix: sparse.csr_matrix, groups: Sequence[tuple[Ints, Ints]], progress: Progress
) -> tuple[Ints, Ints, Floats]:
    """Each group is some rows, and those to search for them. Each pair comes once, with its cosine."""
    found, done = [(np.zeros(0, np.int64), np.zeros(0))], 0
    total = sum(len(queries) for queries, _ in groups)
    for queries, targets in groups:
        for rows, pairs in _neighbours(matrix, queries, targets):
            found.append(pairs)
            done += rows
            progress("Comparing names", done, total)
    keys, first = np.unique(np.concatenate([keys for keys, _ in found]), return_index=True)
    one, other = np.divmod(keys, matrix.shape[0])
    return one, other, np.concatenate([cosines for _, cosines in found])[first]


def _neighbours(
    matrix: sparse.csr_matrix, queries: Ints, targets: Ints
) -> Iterator[tuple[int, tuple[Ints, Floats]]]:
    postings = matrix[targets].T.tocsr()
    frequency = np.diff(postings.indptr)
    for start in range(0, len(queries), BATCH):
        batch = queries[start : start + BATCH]
        near = sp_matmul_topn(_rarest(matrix[batch], frequency), postings, SHORTLIST * NEIGHBOURS).tocoo()
        one, other = batch[near.row], targets[near.col]
        cosines = matrix[one].multiply(matrix[other]).sum(axis=1).A1.astype(float).round(5)
        order = np.lexsort((other, -cosines, one))
        order = order[one[order] != other[order]]
        best = order[np.arange(len(order)) - np.searchsorted(one[order], one[order]) < NEIGHBOURS]
        low, high = np.minimum(one, other)[best], np.maximum(one, other)[best]
        yield len(batch), (low * matrix.shape[0] + high, cosines[best])


def _rarest(rows: sparse.csr_matrix, frequency: Ints) -> sparse.csr_matrix:
    owner, costs = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr)), frequency[rows.indices]
    order = np.lexsort((costs, owner))
    before = np.append(0, np.cumsum(costs[order]))
    rows.data[order[before[:-1] - before[rows.indptr[owner]] > POSTINGS]] = 0
    rows.eliminate_zeros()
    return rows
