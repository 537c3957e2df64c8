"""How every benchmark prints a comparison."""

from dynalens.backend.models.profiling import benchmark_interleaved


def print_timings(title, timings):
    """The first timing is Dynalens's. The others are also printed as multiples of it."""
    first_timing = next(iter(timings.values()))
    print(title)
    for name, timing in timings.items():
        ratio = "" if timing is first_timing else f"{timing.median / first_timing.median:.2f}x Dynalens"
        print(f"  {name:44}{timing!s:32}{ratio}", flush=True)


def run_and_print_benchmark(title, jobs, rounds):
    print_timings(f"{title}; {rounds} rounds", benchmark_interleaved(jobs, rounds))
