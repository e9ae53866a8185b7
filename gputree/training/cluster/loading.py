"""Moves each column of X to the worker that is to hold it, and encodes it there.

Dask computes X partition by partition, and each is cut up and sent on at once. So no worker holds more of X
than its own columns and the partitions that it is working on.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize
from distributed import get_worker
from narwhals.dependencies import get_pyarrow

from gputree.data import Schema, learn_schema, to_host
from gputree.data.arrays import as_array, is_lazy, is_sparse
from gputree.data.inputs import Input, as_frame
from gputree.data.schema import listed_columns
from gputree.data.schema_parts import joined_schema, part_of_schema
from gputree.data.shard import Share
from gputree.memory import explaining_shortage, require_host_memory
from gputree.training.cluster.crew import Crew
from gputree.training.cluster.mailbox import Mailbox, Post
from gputree.training.cluster.partitions import JointGraph, header_of, is_array, joined, plain
from gputree.training.cluster.workers import worker_memory
from gputree.typing import Integers, Reals

_BUNDLES_A_SHARD = 8
"""A shard is encoded in this many steps, so that only that share of it is ever held twice."""


def load_matrix(crew: Crew, table_number: int, matrix: Reals) -> None:
    """Deal out the columns of a table that the client has encoded."""
    transposed = to_host(matrix).T
    for number in range(len(crew)):
        features = Share(len(transposed), number, len(crew)).features
        crew.hand_over(number, transposed[features].T, _keep_matrix, table_number)


def _keep_matrix(post: Post, number: int, matrix: Reals, table_number: int) -> None:
    post.own_mailbox(get_worker()).matrices[table_number] = np.require(matrix, requirements=["ALIGNED", "F"])


class Fingerprints(NamedTuple):
    """Of each column, and of the values beside X. They tell whether a later load gives the same rows."""

    columns: list[int]
    beside: str


class Loaded(NamedTuple):
    """What the client learns of a Dask collection. ``SpreadTable`` describes the fields."""

    schema: Schema
    n_rows: int
    n_missing: Integers
    beside: list
    fingerprints: Fingerprints


@dataclass(frozen=True)
class Learning:
    """How the training rows are encoded. ``listed`` are the categorical features, or None to go by dtype."""

    listed: set[int] | None

    def encode(self, data: Input, features: Integers) -> tuple[Reals, Schema]:
        if self.listed is None:
            return learn_schema(data)
        return learn_schema(data, [j for j, feature in enumerate(features) if feature in self.listed])


@dataclass(frozen=True)
class Applying:
    """How rows are encoded in the codes of a known schema."""

    schema: Schema
    handle_unknown: str
    owner: str

    def encode(self, data: Input, features: Integers) -> tuple[Reals, Schema]:
        own = part_of_schema(self.schema, features)
        return own.encode(data, handle_unknown=self.handle_unknown, owner=self.owner), own


@dataclass(frozen=True)
class Bundle:
    """Columns of one chunk of X that go to one shard, and are encoded together.

    ``features`` number them in the model, ``columns`` in X, and ``places`` in their chunk.
    """

    shard: int
    chunk: int
    features: Integers
    columns: Integers
    places: Integers

    def label(self, table_number: int, partition: int) -> str:
        return f"table {table_number} partition {partition} feature {self.features[0]}"


class Encoded(NamedTuple):
    """What a worker tells the client of one bundle."""

    features: Integers
    schema: Schema
    n_missing: Integers
    fingerprints: list[int]


@dataclass(frozen=True)
class CollectionLoader:
    """For a Dask DataFrame or Array. ``columns`` gives the position in X of each of the model's features."""

    X: Any
    beside: list
    encoding: Learning | Applying
    columns: Integers

    def __post_init__(self) -> None:
        if is_sparse(self.X._meta):
            raise ValueError("A fit cannot divide sparse chunks. Pass X.compute(), and set client=None.")

    @classmethod
    def learning(cls, X: Any, beside: list, categorical_features: object) -> CollectionLoader:
        header = header_of(X)
        return cls(X, beside, Learning(listed_columns(categorical_features, header)), header.data[0])

    @classmethod
    def applying(cls, X: Any, beside: list, encoding: Applying) -> CollectionLoader:
        return cls(X, beside, encoding, encoding.schema.align(header_of(X), encoding.owner).data[0])

    def load(self, crew: Crew, table_number: int) -> Loaded:
        joint, header = JointGraph(self.X, self.beside), header_of(self.X)
        widths = self.X.chunks[1] if is_array(self.X) else [header.shape[1]]
        bundles = self._bundles(len(crew), widths)
        for chunk in sorted({bundle.chunk for bundle in bundles}):
            own = [bundle for bundle in bundles if bundle.chunk == chunk]
            dealing = Dealing(crew.post, own, table_number, widths[chunk], header.headers)
            for partition, keys in enumerate(joint.tiles):
                joint.add(_deal_out, keys[chunk], dealing, partition)
        lengths, beside = joint.divided(crew.compute(joint.graph, joint.keys))
        if not (n_rows := sum(lengths[: len(joint.tiles)])):
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        of_shards = crew.on_each(_encode_shard, bundles, table_number, len(joint.tiles), self.encoding)
        parts = [part for own in of_shards for part in own]
        order = np.concatenate([part.features for part in parts]).argsort()
        computed = [value for value, given in zip(beside, self.beside, strict=True) if is_lazy(given)]
        if isinstance(self.encoding, Applying):
            schema = self.encoding.schema
        else:
            schema = joined_schema(header, [(part.features, part.schema) for part in parts])
        return Loaded(
            schema,
            n_rows,
            np.concatenate([part.n_missing for part in parts])[order],
            beside,
            Fingerprints(
                np.concatenate([part.fingerprints for part in parts])[order].tolist(), tokenize(computed)
            ),
        )

    def _bundles(self, n_shards: int, widths: Sequence[int]) -> list[Bundle]:
        starts = np.cumsum([0, *widths])
        chunks, bundles = starts.searchsorted(self.columns, side="right") - 1, []
        for shard in range(n_shards):
            for part in np.array_split(Share(len(self.columns), shard, n_shards).features, _BUNDLES_A_SHARD):
                for chunk in np.unique(chunks[part]).tolist():
                    features = part[chunks[part] == chunk]
                    columns = self.columns[features]
                    bundles.append(Bundle(shard, chunk, features, columns, columns - starts[chunk]))
        return bundles


class Dealing:
    """Where the columns of one chunk go, and how many and which it should have.

    It is a plain class, because Dask would look for tasks inside a tuple or a dataclass.
    """

    def __init__(
        self, post: Post, bundles: Sequence[Bundle], table_number: int, width: int, headers: Sequence
    ) -> None:
        self.post, self.bundles, self.table_number = post, bundles, table_number
        self.width, self.headers = width, headers


def _deal_out(tile: Any, dealing: Dealing, partition: int) -> int:
    """Send the tile's columns to their workers, and return its number of rows."""
    tile, letters = plain(tile), []
    has_headers = not isinstance(tile, np.ndarray)
    if tile.shape[1:] != (dealing.width,) or (has_headers and list(tile.columns) != list(dealing.headers)):
        found = f"the columns {list(tile.columns)}" if has_headers else f"the shape {tile.shape}"
        raise ValueError(f"Partition {partition} of X has {found}, unlike what its meta or chunks say.")
    for bundle in dealing.bundles:
        piece = tile.iloc[:, bundle.places] if has_headers else tile[:, bundle.places]
        contents = pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)
        letters.append((bundle.shard, bundle.label(dealing.table_number, partition), contents))
    dealing.post.send(letters)
    return len(tile)


def _encode_shard(
    post: Post,
    number: int,
    bundles: Sequence[Bundle],
    table_number: int,
    n_partitions: int,
    encoding: Learning | Applying,
) -> list[Encoded]:
    """Leave the shard's matrix in the mailbox, and return what its columns hold."""
    if pyarrow := get_pyarrow():  # it keeps the memory in which it read the files
        pyarrow.default_memory_pool().release_unused()
    mailbox, matrices, parts = post.own_mailbox(get_worker()), [], []
    with worker_memory(), explaining_shortage("Encoding a worker's columns of X"):
        for bundle in (bundle for bundle in bundles if bundle.shard == number):
            matrix, schema = encoding.encode(
                _received(mailbox, bundle, table_number, n_partitions), bundle.features
            )
            # Whether a bundle is float32 depends on its other columns, and so on the number of workers.
            fingerprints = [zlib.crc32(column.astype(np.float64)) for column in matrix.T]
            parts.append(Encoded(bundle.features, schema, np.isnan(matrix).sum(axis=0), fingerprints))
            matrices.append(matrix)
        del matrix
        share = Share(sum(len(bundle.features) for bundle in bundles), number, len(post.addresses))
        places = [share.positions(part.features) for part in parts]
        mailbox.matrices[table_number] = _side_by_side(matrices, places)
    return parts


def _received(mailbox: Mailbox, bundle: Bundle, table_number: int, n_partitions: int) -> Input:
    """All the rows of a bundle. Its columns are named in errors as they are in X."""
    whole = joined(
        [pickle.loads(mailbox.take(bundle.label(table_number, each))) for each in range(n_partitions)]
    )
    return as_frame(whole, "X") or Input(as_array(whole, "X"), "X", bundle.columns.tolist())


def _side_by_side(matrices: list[Reals], places: list[Integers]) -> Reals:
    """One matrix that lies column by column. It empties the list as it goes, to free the memory."""
    dtype, shape = np.result_type(*matrices), (sum(map(len, places)), len(matrices[0]))
    n_bytes = shape[0] * shape[1] * dtype.itemsize
    require_host_memory(n_bytes - sum(matrix.nbytes for matrix in matrices), "A worker's columns of X")
    transposed = np.empty(shape, dtype)
    while matrices:
        transposed[places.pop()] = matrices.pop().T
    return transposed.T
