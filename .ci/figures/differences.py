"""Our value for each figure that is not the peer's, and why. `None` is a figure that we do not give."""

DIFFERENCES: dict[str, float | str | None] = {
    # A run that never ended is not averaged in as 0.
    "crashed-run strace_timing avg_us.Host": 74674.9,
    "failed-runs strace_timing avg_us.Host": 106405.5,
    # The second AIV lane of a MIX task has a function of its own, which takes half of these rows.
    "spmd-mix swimlane_converter function.1.count": 94,
    "spmd-mix swimlane_converter function.1.latency_us": 134.66,
    "spmd-mix swimlane_converter function.1.head_us": 79.87,
    "spmd-mix swimlane_converter function.1.tail_us": 54.73,
    # Dispatching a wide task's blocks is a stall, not compute. Here the chain computes for 38 us of 15 ms.
    "spmd-mix critical_path static_ms": 0.038,
    "spmd-mix critical_path compute_ms": 0.038,
    "spmd-mix critical_path stall_ms": 15.272,
    "spmd-mix sched_overhead_analysis path_compute_us": 38.2,
    "spmd-mix sched_overhead_analysis path_scheduler_us": 15329.2,
    # The verdict is the report's. It counts that dispatch, and does not judge tasks that the graph lacks.
    "spmd-mix sched_overhead_analysis verdict": "SCHEDULER-BOUND",
    "hbg-graph-replay sched_overhead_analysis verdict": "UNDECIDED",
    # An arrow is not repeated for each lane, nor for each task of one dispatch or completion.
    "spmd-mix swimlane_converter flows_by_name.complete": 10,
    "spmd-mix swimlane_converter flows_by_name.dependency": 8,
    "spmd-mix swimlane_converter flows_by_name.submit→dispatch": 39,
    "vector-all swimlane_converter flows_by_name.complete→ready": 3,
    "hbg-vector swimlane_converter flows_by_name.complete→ready": 2,
    # The peer's 32 join 15 pairs of slices, and it leaves 12 more pairs out.
    "attention-level4 swimlane_converter flows_by_name.complete→ready": 27,
    # These means lie exactly between two printed values. The peer's sums of floats tip them the other way.
    "attention-level2 swimlane_converter function.1.tail_us": 7449.74,
    "attention-level4 swimlane_converter function.3.latency_us": 2876.14,
    "attention-level4 swimlane_converter function.3.head_us": 1387.49,
    # The table is on the device's own clock. The peer first stretches it to the host's.
    "hbg-graph-replay swimlane_converter function.-1.exec_us": 102522.65,
    "hbg-graph-replay swimlane_converter function.-1.latency_us": 104458.94,
    "hbg-graph-replay swimlane_converter total_test_time_us": 251018.20,
    # Tasks whose function is unknown are not given one with the id -1.
    "hbg-graph-replay swimlane_converter function.-1.name": "task",
    # 12 KiB, which the peer rounds to 0 MiB.
    "attention-level4 scope_stats_plot heap.1.peak": 0.01,
    # A resource that a ring never used has no row.
    **{
        f"{capture} scope_stats_plot {row}.{key}": None
        for capture, rows in {
            "vector-all": ["dep_pool.0"],
            "attention-level4": ["task_window.0", "heap.0", "dep_pool.0", "dep_pool.1"],
        }.items()
        for row in rows
        for key in ["peak", "capacity", "use", "site"]
    },
}
