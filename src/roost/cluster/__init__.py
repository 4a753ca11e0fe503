"""What routers and workers share: the ring, membership and their messages."""
