"""The plans of each site, chained so that the interpreter can try them in turn without Python."""

from __future__ import annotations

from pyort.base.addresses import address_of_pointer
from pyort.kernels._native import ffi, lib
from pyort.kernels.frames import Anchor
from pyort.plan.ir.instructions import Site
from pyort.plan.replay.encoding import Variant

# A site keeps this many plans whatever their size, and more up to the limits. Beyond them, the oldest is dropped.
LEAST_VARIANTS, MAX_VARIANTS, MAX_BYTES = 4, 32, 32 << 20


class Epoch:
    """Keeps dropped plans alive for the runs that may still be inside them.

    A run holds the epoch in which it started, and through that all later ones, with the plans that each has dropped.
    """

    __slots__ = ("dropped", "following")

    def __init__(self) -> None:
        self.dropped: list[Variant] = []
        self.following: Epoch | None = None


class Chain:
    """The plans of one site. Older ones are tried first, so a new plan never takes an input over from another."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.variants: list[Variant] = []
        self.overflowing: int | None = None  # the address of a plan that overflowed in the run that it was made for
        self.words = ffi.new("int64_t[]", [0, id(self)])
        self.address = address_of_pointer(self.words)

    @property
    def last_address(self) -> int:
        return self.variants[-1].address if self.variants else 0

    def link(self) -> None:
        """Makes the native chain agree with `variants`. It may be repeated, as it must be after an interrupt."""
        cell = self.words + lib.SITE_FIRST_PLAN
        for variant in self.variants:
            lib.publish(cell, variant.address)
            cell = variant.link

    def is_overfull(self) -> bool:
        count = len(self.variants)
        size = sum(variant.size_in_bytes for variant in self.variants)
        return count > MAX_VARIANTS or (count > LEAST_VARIANTS and size > MAX_BYTES)


class Sites:
    """The chains of one program. Only one thread at a time may change them, while any number replay them."""

    def __init__(self) -> None:
        self.epoch = Epoch()
        self.anchored_epoch = Anchor(self.epoch)  # This is where native runs find it.
        self.chains: dict[Site, Chain] = {}

    def address_of(self, site: Site) -> int:
        return (self.chains.get(site) or self.chains.setdefault(site, Chain(site))).address

    def add(self, chain: Chain, variant: Variant) -> None:
        """At every point in between, each plan that the interpreter can reach is kept alive."""
        chain.variants.append(variant)
        chain.link()
        while chain.is_overfull():
            lib.publish(chain.words + lib.SITE_FIRST_PLAN, chain.variants[1].address)
            self.epoch.dropped.append(chain.variants[0])
            del chain.variants[0]
            self.epoch.following = self.epoch.following or Epoch()
            self.epoch = self.epoch.following
            self.anchored_epoch.hold(self.epoch)
