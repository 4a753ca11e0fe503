"""`make rollout-test`: rolls Roost out under k6 load, on the cluster that kubectl points at."""
