"""What stands outside Roost in a load test: a scripted model, a ledger, and the phase that the test is in."""
