"""Runs many seeds, and prints how often each kind of fault and outcome was reached."""

import argparse
import sys
import time
import traceback
from collections import Counter
from contextlib import nullcontext

from tests.simulation.planted import BUGS
from tests.simulation.scenario import Failed, Scenario


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--from", dest="first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1000, help="how many to run")
    parser.add_argument("--verbose", action="store_true", help="print every commit and fault, and any traceback")
    parser.add_argument("--histories", action="store_true", help="print only a digest of each seed's history")
    parser.add_argument("--plant", choices=BUGS, help="plant a bug first, to see which seeds catch it")
    options = parser.parse_args()
    with BUGS[options.plant]() if options.plant else nullcontext():
        return _run(options)


def _run(options):
    times, seeds, failures, began = Counter(), Counter(), 0, time.process_time()
    for seed in range(options.first, options.first + options.seeds):
        try:
            scenario = Scenario(seed, verbose=options.verbose).run()
        except Failed as failure:
            failures += 1
            print("".join(traceback.format_exception(failure)) if options.verbose else failure, flush=True)
            continue
        reached = +scenario.world.tally
        times.update(reached)
        seeds.update(reached.keys())
        if options.histories:
            print(seed, scenario.history)
    if not options.histories:
        print(f"{'times':>9} {'seeds':>7}")
        for what in sorted(times):
            print(f"{times[what]:9} {seeds[what]:7}  {what}")
        each_ms = (time.process_time() - began) * 1000 / max(1, options.seeds)
        print(f"{options.seeds - failures} seeds passed and {failures} failed, at {each_ms:.0f} ms of CPU each.")
    return 1 if failures else 0


sys.exit(main())
