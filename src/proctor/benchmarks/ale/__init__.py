"""ALE-Bench: heuristic contests, ranked against the humans who took part."""

from proctor.config.registry import Command, Demo, Entry, Package

PACKAGE = Package(
    benchmarks={"ale": Entry("benchmark:Ale", "dataset:is_dataset")},
    options=["options:AleOptions"],
    commands={
        "ale": Command(
            "options:AleSettings",
            "command:ale",
            "Run ALE-Bench into its result tree, or resume.",
            "model_config_path config data_dir root_path reference problem_ids_type problem_ids "
            "code_language n_repeated_sampling n_self_refine dry_run max_cost",
        )
    },
    downloads={"ale": "dataset:fetch"},
    demo=Demo(
        "Replayed programs for two ALE-Bench-style contests are sampled, refined and ranked "
        "against synthetic standings.",
        "ale",
        ["replayed-ale"],
        {"code_language": "python", "problem_ids_type": "lite"}
        | {"n_repeated_sampling": 2, "n_self_refine": 3},
    ),
)
