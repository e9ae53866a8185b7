"""A shard's link to the other shards of a fit."""

import pickle
from typing import NamedTuple

from distributed import get_worker

from gputree.data.shard import Message
from gputree.model.tree import Tree
from gputree.training.cluster.mailbox import Post

_FAREWELL = "farewell"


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
        self._n_exchanges, self._has_begun = 0, False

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
        shards, label = range(len(self.post.addresses)), f"exchange {self._n_exchanges} from"
        contents = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._n_exchanges += 1
        self.post.send(
            [(other, f"{label} {self.number}", contents) for other in shards if other != self.number]
        )
        mailbox = self.post.own_mailbox(get_worker())
        return [
            message if other == self.number else pickle.loads(mailbox.take(f"{label} {other}"))
            for other in shards
        ]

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
