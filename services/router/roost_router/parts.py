"""The parts of a running router that its routes use."""

import asyncio
from dataclasses import dataclass

from roost.cluster.membership import Membership
from roost.cluster.notices import Notices
from roost.store.interface import Store
from roost_router.access import Access
from roost_router.dispatcher import Dispatcher


@dataclass(frozen=True, slots=True)
class Parts:
    store: Store
    notices: Notices
    membership: Membership
    access: Access
    dispatcher: Dispatcher
    draining: asyncio.Event
    """Set at SIGTERM: readiness fails, and connections close as their responses end."""
    stopping: asyncio.Event
    """Set once traffic has had time to move away: idle streams end."""
