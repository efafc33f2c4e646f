//! `--sanitize`, waivers, and the places where findings are shown.
#![cfg(feature = "sim")]

use std::fs;

use serde_json::Value;

use crate::{Folder, Outcome, outcome};

const ORCHESTRATION: &str = r#"#include <simpler/orchestration.h>
SIMPLER_ORCHESTRATION(graph) {
    const simpler_tensor x = simpler_run_tensor(0), y = simpler_run_tensor(1);
    simpler_task task = simpler_aiv(0);
    simpler_input(&task, &x);
    simpler_output_existing(&task, &y);
    simpler_submit(&task);
}
"#;
const HEADER: &str = "#include <math.h>\n#include <stdlib.h>\n\
    #define X SIMPLER_DATA(float, simpler_tensor_arg(args, 0))\n\
    #define Y SIMPLER_DATA(float, simpler_tensor_arg(args, 1))\n";

/// A scene of these kernels, of which the first is run. `keys` go in that one's table.
fn scene(kernels: &[(&str, &str)], keys: &str) -> Folder {
    let mut scene = "version = 1\n[orchestration]\nsource = 'graph.c'\nfunction = 'graph'\n\
        [[tensor]]\nname = 'x'\nshape = [16]\nvalue = 1.0\n\
        [[tensor]]\nname = 'y'\nshape = [16]\nexpect = 2.0\n"
        .to_owned();
    let folder = Folder::with(&[("graph.c", &ORCHESTRATION), ("xy.h", &HEADER)]);
    for (id, (file, source)) in kernels.iter().enumerate() {
        let keys = if id == 0 { keys } else { "" };
        scene += &format!("[[kernel]]\nid = {id}\ncore_type = 'aiv'\nsource = '{file}'\n{keys}\n");
        fs::write(folder.0.path().join(file), source).unwrap();
    }
    fs::write(folder.0.path().join("scene.toml"), scene).unwrap();
    folder
}

fn run(folder: &Folder, flags: &str) -> Outcome {
    let line = format!("run scene.toml --log-level warn --sim-clusters 1 {flags}");
    let mut command = folder.command(&Vec::from_iter(line.split_whitespace()));
    command.env("SIMPLER_CACHE_PATH", folder.0.path().join("cache"));
    outcome(command.env_remove("PTO_ISA_ROOT"))
}

fn json(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr))
}

const LOADABLE: &str = r#"#include <assert.h>
#include "xy.h"
static const int COUNT = 16;
static float unused_table[64] = {1};
static __attribute__((block_local)) volatile int lane;
static __attribute__((noinline)) float pick(int i) {
    switch (i) { case 0: return 2; case 1: return 7; case 2: return 1; case 3: return 9; case 4: return 4; }
    return 0;
}
SIMPLER_KERNEL {
    struct { float at[64]; } zeros = {{0}}, copy;
    zeros.at[(int)X[0]] = fmaxf(sqrtf(X[1]), fabsf(X[2]));
    copy = zeros, lane = 1;
    assert(X[3] == 1);
    SIMPLER_IF_SIMULATED(if (X[4] < 0) srand(1));
#ifdef __CPU_SIM
    if (X[5] < 0) Y[0] = rand();
#endif
    for (int i = 0; i < COUNT; ++i) Y[i] = pick((int)X[i] - 1) * copy.at[(int)X[i]];
    simpler_write_back(args);
}
"#;
const IN_C: &str = r#"#include "xy.h"
static const float table[4] = {3, 1, 4, 1};
static const float shifted[] = {2, 7, 1, 8, 2};
static const char small[] = {1, 4, 1, 4};
int calls;
static __attribute__((noinline)) float soften(float x) {
    return expf(x); // library-call expf
}
SIMPLER_KERNEL {
    static float last;
    Y[0] = table[(int)X[0]]; // static-data table
    Y[1] = ++calls; // static-data calls
    Y[2] = last += X[2]; // static-data last
    Y[3] = soften(X[3]);
    Y[4] = rand(); // library-call rand
    *(void **)Y = malloc(X[5]); // library-call malloc
    printf("%f\n", X[6]); // debug-print prints
    for (int i = 1; i < X[7]; ++i) Y[i] = shifted[i - 1]; // static-data shifted
    Y[5] = small[(int)X[8]]; // static-data small
    SIMPLER_IF_SIMULATED(puts(":("));
    Y[6] = powf(X[9], X[10]); // library-call powf
}
"#;
const IN_CPP: &str = r#"#include <vector>
#include "xy.h"
namespace mine { constexpr float weights[] = {3, 1, 4, 1, 5}; }
SIMPLER_KERNEL {
    std::vector<float> scratch;
    for (int i = 0; i < X[0]; ++i) scratch.push_back(X[i]); // library-call operator new
    Y[1] = mine::weights[int(scratch[int(X[1])])]; // static-data mine::weights
    *(float **)Y = new float[int(X[2])]; // library-call operator new[]
    if (X[3] < 0) throw 1; // library-call throws
}
"#;

#[test]
fn what_an_npu_cannot_load_is_named_at_its_line_and_nothing_else_is() {
    let kernels = [("good.c", LOADABLE), ("c.c", IN_C), ("cpp.cpp", IN_CPP)];
    let ran = run(&scene(&kernels, ""), "--sanitize --json");
    ran.tells(1, "in all: 13 errors, 1 note");
    let document = json(&ran);
    let mut found = document["cases"][0]["findings"].as_array().unwrap().clone();
    for (file, source) in kernels {
        for (text, line) in source.lines().zip(1..) {
            let Some((_, marked)) = text.split_once("// ") else {
                continue;
            };
            let (kind, name) = marked.split_once(' ').unwrap();
            let place = found.iter().position(|it| {
                let source = &it["access"]["source"];
                source["file"]
                    .as_str()
                    .unwrap()
                    .ends_with(&format!("/{file}"))
                    && (source["line"] == line && source["text"] == text.trim())
                    && (it["kind"] == kind && it["message"].as_str().unwrap().contains(name))
            });
            found.remove(place.unwrap_or_else(|| panic!("{text}: {}", ran.stderr)));
        }
    }
    assert!(found.is_empty(), "{found:?}");
}

const OVERRUN: &str = r#"#include "xy.h"
static __attribute__((always_inline)) inline void put(float *to, int i) {
    to[i] = 2; // <b>&
}
SIMPLER_KERNEL {
    for (int i = 0; i < 16 + 3 * X[0]; ++i) put(Y, i);
    simpler_write_back(args);
}
"#;

#[test]
fn a_finding_has_its_lines_and_its_tensor_on_every_path_to_the_user() {
    let folder = scene(&[("k.c", OVERRUN)], "");
    for flags in [
        "",
        "--runtime host_build_graph --sim-clock virtual",
        "--device 0,1",
    ] {
        let ran = run(&folder, &format!("--sanitize --json {flags}"));
        ran.tells(1, "[out-of-bounds]\n     --> ");
        ran.tells(1, "/k.c:3\n     3 | to[i] = 2; // <b>&\n");
        ran.tells(
            1,
            r#"args[1] ("y"), output_existing FLOAT32 of shape [16], at index [16]"#,
        );
        ran.tells(1, "/graph.c:7\n");
        let case = &json(&ran)["cases"][0];
        assert_eq!(case["sanitized"], true);
        assert_eq!(case["findings"][0]["access"]["source"]["line"], 3);
    }
    if !cfg!(feature = "dfx") {
        return;
    }
    for flags in ["", "--device 0,1"] {
        run(
            &folder,
            &format!("--sanitize --profile --output-prefix out {flags}"),
        )
        .tells(1, "");
        let text = folder.run(&["report", "out"]).stdout;
        let headline = text.lines().next().unwrap();
        assert!(headline.starts_with("The run failed: ") && headline.ends_with("[out-of-bounds]."));
        assert_eq!(text.matches("3 | to[i] = 2; // <b>&").count(), 1, "{text}");
        let report = json(&folder.run(&["report", "out", "--json"]));
        assert_eq!(report["findings"][0]["access"]["tensor"]["index"][0], 16);
        let page = fs::read_to_string(folder.0.path().join("out/report.html")).unwrap();
        assert!(page.contains("to[i] = 2; // &lt;b&gt;&amp;") && !page.contains("// <b>"));
    }
}

#[test]
fn a_failure_within_a_header_is_placed_at_the_kernels_own_line() {
    let greedy =
        "#include \"xy.h\"\nSIMPLER_KERNEL {\n    Y[0] = simpler_scalar_arg(args, 2);\n}\n";
    run(&scene(&[("k.c", greedy)], ""), "").tells(1, "/k.c:3 in task t0");
}

#[test]
fn a_finding_that_waits_for_the_end_of_its_run_outlives_a_crash() {
    let doomed = "#include <signal.h>\n#include \"xy.h\"\nSIMPLER_KERNEL {\n    \
                  if (Y[0] != 2) raise(SIGKILL);\n}\n";
    let ran = run(&scene(&[("k.c", doomed)], ""), "--sanitize");
    ran.tells(1, "[uninitialized-read]\n");
    ran.tells(1, "/k.c:4\n");
    ran.tells(1, "then the run failed: ");
}

const NOISY: &str = r#"#include "xy.h"
int calls;
SIMPLER_KERNEL {
    if (++calls < 0) puts("never");
    for (int i = 0; i < 16; ++i) Y[i] = 2 * X[i];
    simpler_write_back(args);
}
"#;

#[test]
fn a_waived_finding_is_counted_and_a_note_is_shown_once() {
    let folder = scene(&[("k.c", NOISY)], "waive = ['static-data']");
    for flags in ["--rounds 3", "--rounds 2 --device 0,1"] {
        let ran = run(&folder, &format!("--sanitize {flags}"));
        ran.prints("checks sanitized: 1 note, 1 waived");
        ran.tells(0, "note: kernel \"k\" prints");
        assert_eq!(ran.stderr.matches("--> ").count(), 1, "{}", ran.stderr);
    }
    let misspelt = scene(&[("k.c", NOISY)], "waive = ['static']");
    run(&misspelt, "").tells(1, "one of \"out-of-bounds\", ");
}

#[test]
fn no_run_passes_for_sanitized_that_cannot_be() {
    let folder = scene(&[("k.so", "")], "");
    let plain = "void kernel_entry(long *args) {}";
    fs::write(folder.0.path().join("k.c"), plain).unwrap();
    let mut gcc = std::process::Command::new("gcc");
    outcome(
        gcc.current_dir(&folder.0)
            .args(["-shared", "-fPIC", "k.c", "-o", "k.so"]),
    )
    .tells(0, "");
    run(&folder, "--sanitize").tells(1, "[not-instrumented]");

    for flag in ["-fno-sanitize=thread", "-g0"] {
        let folder = scene(&[("k.c", LOADABLE)], &format!("flags = ['{flag}']"));
        let findings = &json(&run(&folder, "--sanitize --json"))["cases"][0]["findings"];
        assert_eq!(findings[0]["kind"], "not-instrumented", "{flag}");
        assert_eq!(findings[1], Value::Null, "{flag}");
    }

    let refuses = |flags: &[&str], expected: &str| {
        let mut command = folder.command(&[&["run", "vector"], flags].concat());
        outcome(command.env("SIMPLER_SANITIZE_ENABLE", "1")).tells(2, expected);
    };
    refuses(
        &["--platform", "a5"],
        "SIMPLER_SANITIZE_ENABLE is for the simulator",
    );
    refuses(&["--timing-only"], "must see every access");
}
