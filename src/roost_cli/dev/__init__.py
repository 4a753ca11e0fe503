"""`roost dev`: a whole deployment on one machine."""
