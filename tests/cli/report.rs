//! `simpler report`, and `simpler run --profile`.

use crate::Folder;

#[test]
fn a_folder_with_nothing_to_read_says_why() {
    let folder = Folder::with(&[("bad/pmu.csv", &"?\n"), ("empty/note", &"")]);
    let run = |input| folder.run(&["report", input]);
    run("empty").tells(1, "empty holds no records and no log; a run with --profile");
    run("bad").tells(1, "pmu.csv");
    run("empty/note").tells(1, "empty/note has no records");
    run("absent").tells(1, "absent");
}

#[test]
fn a_file_of_a_capture_stands_for_its_folder() {
    let folder = crate::stored::copy();
    let whole = folder.run(&["report", "profile"]);
    for file in ["deps.json", "chip_swimlane_records.json", "run.log"] {
        let run = folder.run(&["report", &format!("profile/{file}")]);
        assert_eq!((run.code, &run.stdout), (0, &whole.stdout), "{file}");
    }
}

#[cfg(all(feature = "dfx", feature = "sim", feature = "host-strace"))]
mod on_virtual_time {
    use serde_json::Value;

    use crate::{Folder, Outcome};

    fn profile(flags: &str) -> (Folder, Outcome) {
        let line = format!("run {flags} --profile --sim-clock virtual --output-prefix out");
        let folder = Folder::with(&[]);
        let run = folder.run(&Vec::from_iter(line.split_whitespace()));
        (folder, run)
    }

    fn report(folder: &Folder) -> Value {
        let run = folder.run(&["report", "out", "--json"]);
        serde_json::from_str(&run.stdout).expect(&run.stderr)
    }

    #[track_caller]
    fn leads_on_the_device(flags: &str, cause: &str, advice: &str) {
        let (folder, run) = profile(flags);
        run.tells(0, "");
        let losses = &report(&folder)["losses"];
        let first = &losses[0];
        let percent = losses[0]["percent"].as_f64().unwrap();
        assert!(first["cause"] == cause && percent > 60.0, "{losses:#}");
        assert!(first["try"].as_str().unwrap().contains(advice), "{first}");
    }

    #[test]
    fn a_run_counts_tasks_as_its_report_does() {
        let (folder, run) = profile("mixed");
        for count in ["time      18 tasks in", "18 tasks (and 2 skipped"] {
            assert!(run.stdout.contains(count), "{}", run.stdout);
        }
        for (flags, count) in [
            ("--rounds 2", 18),
            ("--runtime host_build_graph", 18),
            ("--device 0-1 --profile", 36),
        ] {
            let line = format!("run mixed --sim-clock virtual --log-level warn {flags}");
            let said = folder.run(&Vec::from_iter(line.split(' '))).stdout;
            assert!(
                said.contains(&format!("time      {count} tasks in")),
                "{said}"
            );
        }
    }

    const INDEPENDENT: &str = "synthetic --set shape=independent --set tasks=300";

    /// A run hands its records over in memory, and the commands read them from the files.
    #[test]
    fn a_run_writes_the_trace_and_the_page_that_the_commands_write() {
        for flags in [
            "mixed",
            "vector --runtime host_build_graph --platform a5sim",
        ] {
            let (folder, run) = profile(flags);
            run.tells(0, "");
            let names = ["out/merged_swimlane.json", "out/report.html"];
            let read = || names.map(|it| std::fs::read(folder.0.path().join(it)).unwrap());
            let of_run = read();
            folder.run(&["swimlane-converter", "out"]).tells(0, "");
            folder.run(&["report", "out"]).tells(0, "");
            assert!(of_run == read(), "{flags}");
        }
    }

    #[test]
    fn tiny_kernels_are_bound_by_the_orchestrator_and_without_it_by_the_scheduler() {
        let flags = format!("{INDEPENDENT} --set kernel_ns=1000");
        leads_on_the_device(&flags, "orchestrator", "");
        let flags = format!("{flags} --runtime host_build_graph --aicpu-thread-num 2");
        leads_on_the_device(&flags, "scheduler", "fewer and longer tasks");
    }

    #[test]
    fn a_chain_is_bound_by_itself_even_in_a_small_ring() {
        let chain = "synthetic --set shape=chain --set tasks=40 --set kernel_ns=100000";
        leads_on_the_device(chain, "chain", "speed up");
        leads_on_the_device(
            &format!("{chain} --ring-task-window 8"),
            "chain",
            "speed up",
        );
    }

    #[test]
    fn two_clusters_are_short_of_cores_even_with_a_full_ring() {
        let flags = format!("{INDEPENDENT} --set kernel_ns=100000 --sim-clusters 2");
        leads_on_the_device(&flags, "cores", "more cores");
        leads_on_the_device(
            &format!("{flags} --ring-task-window 32"),
            "cores",
            "more cores",
        );
    }

    #[test]
    fn a_small_ring_stalls_the_run_and_its_flag_is_named() {
        for shape in ["independent", "random", "stencil"] {
            let sizes = "--set tasks=300 --set kernel_ns=100000 --ring-task-window 4";
            let flags = format!("synthetic --set shape={shape} {sizes}");
            leads_on_the_device(&flags, "ring", "raise --ring-task-window");
        }
    }

    #[test]
    fn copying_a_large_tensor_is_no_part_of_a_modelled_run() {
        // 64 MB are copied each way.
        let sizes = "--set width=1000000 --set tasks=4 --set kernel_ns=1000 --skip-golden";
        let (folder, run) = profile(&format!("synthetic --set shape=random {sizes}"));
        assert!(
            run.stdout.contains("a program that uploads them once"),
            "{}",
            run.stdout
        );
        let total_ns = report(&folder)["total_ns"].as_u64().unwrap();
        assert!(total_ns < 200_000, "{}", run.stdout);
    }

    #[test]
    fn a_profile_with_a_dump_answers_every_question_on_one_screen() {
        let (folder, run) = profile("vector --set size=64 --dump-args 2");
        assert!(run.stdout.lines().count() + run.stderr.lines().count() <= 40);
        let questions = report(&folder)["questions"].clone();
        for question in questions.as_array().unwrap() {
            assert!(
                question["answer"].is_string() && question["needs"].is_null(),
                "{question}"
            );
        }
        let over_an_input = folder.run(&["report", "out", "-o", "out/deps.json"]);
        over_an_input.tells(1, "one of the inputs");

        let again = "run vector --set size=64 --enable-chip-swimlane --output-prefix out";
        folder.run(&Vec::from_iter(again.split(' '))).tells(0, "");
        assert!(!folder.0.path().join("out/report.html").exists());
    }

    #[test]
    fn a_failed_runs_headline_is_its_failure() {
        let (folder, run) = profile("vector --set size=64 --ring-task-window 4 --ring-heap 1KiB");
        run.tells(1, "the report up to the failure is out/report.html");
        let text = folder.run(&["report", "out"]).stdout;
        assert!(
            text.starts_with("The run failed: ") && !text.contains("run with"),
            "{text}"
        );
    }

    #[test]
    fn several_chips_are_listed_and_the_slowest_is_reported() {
        let (folder, run) = profile("vector --set size=64 --device 0,1");
        run.tells(0, "");
        let report = report(&folder);
        let chips = report["chips"].as_array().unwrap();
        let slowest = chips.iter().map(|it| it["makespan_ns"].as_u64()).max();
        let reported = Vec::from_iter(chips.iter().filter(|it| it["is_reported"] == true));
        assert_eq!((chips.len(), reported.len()), (2, 1));
        assert_eq!(Some(reported[0]["makespan_ns"].as_u64()), slowest);
        assert!(report["questions"][0]["answer"].is_string(), "{report:#}");
    }
}
