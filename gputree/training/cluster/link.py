"""A shard's link to the other shards of a fit."""

import pickle
from typing import NamedTuple

from distributed import get_worker

from gputree.data.shard import Message
from gputree.model.tree import Tree
from gputree.training.cluster.mailbox import Post

_FAREWELL = "farewell"
_WHOLE, _PIECE = b"w", b"p"
_FEWEST_TO_RELAY, _SHORTEST_TO_RELAY = 4, 2**15
"""With fewer shards, or fewer bytes, passing pieces on saves less than its second round of letters costs."""


class News(NamedTuple):
    """How far a job has come: what it last reported, and the trees that the client does not have yet."""

    has_begun: bool
    done: int
    trees: list[Tree]


class Link:
    """The ``Peers`` of shard ``number``. ``earlier`` has the trees of a run that was interrupted."""

    def __init__(self, post: Post, number: int, earlier: list[Tree]) -> None:
        self.post, self.number = post, number
        self.done, self.has_taken_part = 0, False
        self._trees, self._n_passed = earlier, 0
        self._n_swaps, self._has_begun = 0, False

    def begin(self) -> None:
        """Wait until all the shards are running."""
        self._exchange(None)
        self._has_begun = True

    def exchange(self, message: Message) -> list[Message]:
        self.has_taken_part = True
        replies = self._exchange(message)
        if any(isinstance(reply, str) and reply == _FAREWELL for reply in replies):
            raise RuntimeError("The workers fell out of step. They must all run the same version of gputree.")
        return replies

    def finish(self) -> None:
        """Tell the others that this shard is done, so that none can wait for it in vain."""
        self._exchange(_FAREWELL)

    def _exchange(self, message: Message) -> list[Message]:
        """A long message goes out in pieces, one to each shard, which passes it on to all the others.

        So a shard sends about twice its message, and not one copy for every other shard.
        """
        contents, n_shards = pickle.dumps(message, pickle.HIGHEST_PROTOCOL), len(self.post.addresses)
        if n_shards < _FEWEST_TO_RELAY or len(contents) < _SHORTEST_TO_RELAY:
            received = self._swap([_WHOLE + contents] * n_shards)
        else:
            step = -(-len(contents) // n_shards)
            received = self._swap([_PIECE + contents[i * step : (i + 1) * step] for i in range(n_shards)])
        bodies = [letter[1:] for letter in received]
        if senders := [other for other, letter in enumerate(received) if letter[:1] == _PIECE]:
            relayed = self._swap([pickle.dumps([bodies[other] for other in senders])] * n_shards)
            for other, pieces in zip(senders, zip(*map(pickle.loads, relayed), strict=True), strict=True):
                bodies[other] = b"".join(pieces)
        return [message if other == self.number else pickle.loads(body) for other, body in enumerate(bodies)]

    def _swap(self, letters: list[bytes]) -> list[bytes]:
        """Send each shard its letter, and return the one from each."""
        self._n_swaps += 1
        label, mailbox = f"swap {self._n_swaps} from", self.post.own_mailbox(get_worker())
        self.post.send([(other, f"{label} {self.number}", letter) for other, letter in enumerate(letters)])
        return [mailbox.take(f"{label} {other}") for other in range(len(letters))]

    def recall(self, n_trees: int) -> list[Tree]:
        trees = self._trees[self._n_passed : self._n_passed + n_trees]
        self._n_passed += len(trees)
        return trees

    def remember(self, trees: list[Tree]) -> None:
        if self.number == 0:  # the client asks only the first shard
            self._trees += trees
        self._n_passed += len(trees)

    def report(self, done: int) -> None:
        self.done = done

    def news(self, n_known: int) -> News:
        return News(self._has_begun, self.done, self._trees[n_known:])
