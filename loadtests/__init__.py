"""Load tests: k6 scenarios, the app that they talk to, and the programs that run them."""
