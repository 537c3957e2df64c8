"""Each lab's live training run, at the settings that its page opens on."""

from functools import partial

from dynalens.backend.labs.build_dyrelu.static_baseline import compare_with_static_baseline
from dynalens.backend.labs.dead_relus import training as dead_relus
from dynalens.backend.labs.normalization.epsilon import compare_epsilons
from dynalens.backend.labs.normalization.tlu_equivalence import train_equivalent_models
from dynalens.backend.labs.overconfidence.two_moons import train_two_moons
from dynalens.backend.labs.search.search import run_search
from dynalens.backend.models.profiling import benchmark_interleaved

ROUNDS = 3
RUNS = {
    "Static against dynamic": partial(compare_with_static_baseline, "spirals", 4, 0),
    "Dead ReLUs": partial(dead_relus.compare_activations, dead_relus.DeadReLUConfig(learning_rate=0.5)),
    "Two moons": partial(train_two_moons, 1.5, 0.05, 0),
    "1×1 maps and ε": partial(compare_epsilons, 0.1, "adam", 0),
    "TLU against ReLU": partial(train_equivalent_models, "bias", -0.5, 0),
    "Search": partial(run_search, "evolution", 1, 32, "spirals", 0),
}

if __name__ == "__main__":
    print(f"The labs' live runs; {ROUNDS} rounds")
    for name, timing in benchmark_interleaved(RUNS, ROUNDS).items():
        print(f"  {name:28}{timing}")
