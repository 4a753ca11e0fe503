"""The pure core: a state and an input go in, events and commands come out."""
