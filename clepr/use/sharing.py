"""Under torchrun, the first process embeds as usual and hands a share of the images to each of the others."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from clepr.common.errors import InputError
from clepr.data.decode import Faults, ImageLike
from clepr.training import processes
from clepr.use.lazy_model import LazyModel


class SharedModel(LazyModel):
    """The first process's model, while the others `serve`."""

    def embed_readable(self, sources: Sequence[ImageLike]) -> tuple[np.ndarray, Faults]:
        embed = self._network.embed_readable  # a damaged model fails here, before the others start
        if processes.count() == 1:
            return embed(sources)
        processes.from_first((self.fingerprint, sources))
        embeddings = np.empty((len(sources), self.dimensions), np.float32)
        faults: Faults = {}
        for rank, (share, unread) in enumerate(processes.to_first(embed(sources[_share_of(0)]))):
            rows = np.arange(len(sources))[_share_of(rank)]
            embeddings[rows] = share
            if rank > 0 and unread:  # another machine may only lack the file
                rows = rows[list(unread)]
                embeddings[rows], unread = embed([sources[row] for row in rows])
            faults |= {int(rows[place]): fault for place, fault in unread.items()}
        return embeddings, dict(sorted(faults.items()))

    def serve(self) -> None:
        """Embed a share of whatever the first process asks for, until it is done."""
        embed = self._network.embed_readable
        while order := processes.from_first(None):
            fingerprint, sources = order
            if fingerprint != self.fingerprint:
                raise InputError(f"{self._path} is not the model that the first machine has.")
            processes.to_first(embed(sources[_share_of(processes.rank())]))


def _share_of(rank: int) -> slice:
    return slice(rank, None, processes.count())


@contextmanager
def shared_model(path: Path) -> Iterator[SharedModel | None]:
    """The first process gets the model. The others get None, once they have done their shares."""
    model = SharedModel(path)
    with processes.joined(sends_tensors=False):
        if processes.rank() > 0:
            model.serve()
            yield None
            return
        try:
            yield model
        except InputError:
            processes.from_first(None)
            raise
        processes.from_first(None)
