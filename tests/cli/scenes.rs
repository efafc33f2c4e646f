//! `simpler new`, and `simpler run` on what it writes. Compiling is slow, so each test does much in
//! one folder.

use std::fs;
use std::path::PathBuf;

use simpler::DataType;
use simpler_capture::tensor_file::{self, Array};

use crate::{Folder, Outcome, outcome};

/// A new scene, with a cache of its own.
struct Scene {
    folder: Folder,
    name: &'static str,
    /// What `simpler new` printed.
    advice: String,
}

impl Scene {
    fn new(name: &'static str) -> Self {
        let folder = Folder::with(&[]);
        let new = folder.run(&["new", "--", name]);
        new.tells(0, "");
        Self {
            folder,
            name,
            advice: new.stdout,
        }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.0.path().join(self.name).join(file)
    }

    /// Replaces text that `file` has once, and gives its line.
    #[track_caller]
    fn edit(&self, file: &str, old: &str, new: &str) -> usize {
        let text = fs::read_to_string(self.path(file)).unwrap();
        assert_eq!(text.matches(old).count(), 1, "{old} in {text}");
        fs::write(self.path(file), text.replace(old, new)).unwrap();
        1 + text[..text.find(old).unwrap()].matches('\n').count()
    }

    fn command(&self, flags: &[&str]) -> std::process::Command {
        let words = [&["run", "--log-level", "info"], flags, &["--", self.name]];
        let mut command = self.folder.command(&words.concat());
        command
            .env("SIMPLER_CACHE_PATH", self.path("cache"))
            .env_remove("PTO_ISA_ROOT");
        command
    }

    fn run(&self, flags: &str) -> Outcome {
        outcome(&mut self.command(&Vec::from_iter(flags.split_whitespace())))
    }

    /// Runs one case with an edit, which is then undone. Gives the edit's line too.
    #[track_caller]
    fn run_with(&self, file: &str, old: &str, new: &str) -> (Outcome, usize) {
        let before = fs::read(self.path(file)).unwrap();
        let line = self.edit(file, old, new);
        let run = self.run("--case default");
        fs::write(self.path(file), before).unwrap();
        (run, line)
    }
}

impl Outcome {
    /// Asserts that y was right, and that just these sources were compiled.
    #[track_caller]
    fn is_right_after_compiling(&self, expected: &[&str]) {
        self.prints("result correct: y matches the reference in 32768 values, exactly");
        self.tells(0, "");
        let lines = self.stderr.lines().filter(|it| it.contains("] compiling "));
        let mut names: Vec<_> = lines.filter_map(|it| it.rsplit('/').next()).collect();
        names.sort_unstable();
        assert_eq!(names, expected, "{}", self.stderr);
    }
}

const ALL: [&str; 3] = ["add.cpp", "orchestration.cpp", "scale.cpp"];

#[test]
fn new_overwrites_nothing() {
    let folder = Folder::with(&[("mine/add.cpp", &"precious"), ("file", &"")]);
    let new = folder.run(&["new", "mine"]);
    new.tells(1, "mine/add.cpp exists already, so nothing was written");
    let mine = folder.0.path().join("mine");
    assert_eq!(fs::read_dir(&mine).unwrap().count(), 1);
    assert_eq!(fs::read(mine.join("add.cpp")).unwrap(), b"precious");
    let below_a_file = folder.run(&["new", "file/below"]);
    below_a_file.tells(1, "cannot create file/below");
}

#[test]
fn only_what_was_edited_is_compiled_again_whatever_the_path() {
    let scene = Scene::new("-my 'scene'; $(touch x) `y` #\"*\\ é");
    let header = "a $b #.h";
    let first = scene.run("");
    first.is_right_after_compiling(&ALL);
    scene.run("").is_right_after_compiling(&[]);

    // The command that `new` advises works in a shell, as it stands.
    let advised = scene.advice.split_once("next: simpler ").unwrap().1;
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &format!("\"$0\" {advised}")])
        .arg(env!("CARGO_BIN_EXE_simpler"))
        .envs((scene.command(&[]).get_envs()).filter_map(|(name, value)| Some((name, value?))))
        .env_remove("PTO_ISA_ROOT")
        .current_dir(&scene.folder.0);
    outcome(&mut shell).is_right_after_compiling(&[]);

    fs::write(scene.path(header), "#define BIAS 1\n").unwrap();
    scene.edit("add.cpp", "y[i] += x[i]", "y[i] += x[i] + BIAS");
    let include = format!("#include \"{header}\"\nSIMPLER_KERNEL");
    scene.edit("add.cpp", "SIMPLER_KERNEL", &include);
    scene.edit("scene.toml", "expect = 11.0", "expect = 12.0");
    scene.run("").is_right_after_compiling(&["add.cpp"]);

    scene.edit(header, "1", "7");
    scene.edit("scene.toml", "expect = 12.0", "expect = 18.0");
    scene.run("").is_right_after_compiling(&["add.cpp"]);

    // Going back to contents that were compiled before costs nothing.
    scene.edit(header, "7", "1");
    scene.edit("scene.toml", "expect = 18.0", "expect = 12.0");
    scene.run("").is_right_after_compiling(&[]);

    fs::create_dir(scene.path("my headers")).unwrap();
    fs::rename(scene.path(header), scene.path("my headers").join(header)).unwrap();
    fs::write(scene.path("my headers").join(header), "#define BIAS (N)\n").unwrap();
    let compile =
        "[compile]\ninclude_dirs = ['my headers']\nflags = ['-DN=3 - 2']\n[orchestration]";
    scene.edit("scene.toml", "[orchestration]", compile);
    scene.run("").is_right_after_compiling(&ALL);
    // No shell has seen a path, or there would be an `x`.
    assert_eq!(fs::read_dir(&scene.folder.0).unwrap().count(), 1);
    assert!(!scene.path("x").exists());
}

#[test]
fn tasks_may_write_an_input_unless_the_scene_states_its_direction() {
    let scene = Scene::new("mine");
    // x += a * x, and then y += x.
    let more = "simpler_inout(&add, &x_row); simpler_submit(&add);
        add = simpler_aiv(ADD); simpler_input(&add, &x_row); simpler_inout(&add, &y_row);";
    scene.edit("orchestration.cpp", "simpler_inout(&add, &y_row);", more);
    scene.edit("scene.toml", "expect = 11.0", "expect = 13.0");
    (scene.run("--case default --rounds 2")).is_right_after_compiling(&ALL);
    let (stated, _) = scene.run_with("scene.toml", "value = 2.0", "direction = 'in'\nvalue = 2.0");
    stated.tells(1, "which is an input (IN)");
}

#[test]
fn cases_flags_and_files_reach_the_run() {
    let scene = Scene::new("mine");
    let more = "[[case]]\nname = 'built'\nruntime = 'host_build_graph'\nscalar.a = 0.5\ntensor.y.expect = 4\n\
                [[case]]\nname = 'tight'\nruntime_env.ring_heap = 1024\n\
                [[case]]\nname = \"default\"";
    scene.edit("scene.toml", "[[case]]\nname = \"default\"", more);
    let all = scene.run("");
    all.prints("workload mine.built a=0.5");
    all.prints("runtime host_build_graph");
    all.prints("workload mine.two-threads a=4.0");
    assert_eq!(all.stdout.matches("result    correct").count(), 3);
    all.tells(1, "error: case tight: the scope at ");
    all.tells(1, "error: 1 of 4 cases failed: tight\n");
    // A flag overrides the file, and each round starts from the same y.
    let roomy = scene.run("--case tight --ring-heap 1MiB --rounds 3");
    roomy.is_right_after_compiling(&[]);
    let unknown = scene.run("--case tigth");
    unknown.tells(2, "no \"tigth\" for --case; it has built, tight, default");
    let ambiguous = scene.run("--save y=y.npy");
    ambiguous.tells(2, "--save needs one case");

    let mut x = vec![2f32; 8 * 4096];
    (x[5], x[3 * 4096 + 17], x[7 * 4096]) = (2.5, -1.0, 3.0);
    let array = Array::from_vec(vec![8, 4096], x.clone()).unwrap();
    tensor_file::write(&scene.path("x.npy"), &[("x", &array)]).unwrap();
    let wrong = scene.run("--case default --input x=mine/x.npy");
    wrong.prints("result WRONG: y does not match the reference");
    wrong.tells(
        1,
        "3 of 32768 values of y are wrong; the worst, at [3, 17], is -1.0 and should be 11.0",
    );

    scene.edit("scene.toml", "value = 2.0", "file = 'x.npy'");
    let saving = scene.run("--case default --set a=-2 --skip-golden --save y=mine/y.npy");
    saving.prints("result not checked");
    let y = tensor_file::read(&scene.path("y.npy"), "y", DataType::Float32).unwrap();
    let expected: Vec<_> = x.iter().map(|x| 3.0 - 2.0 * x).collect();
    assert!(y.array.as_slice() == Some(&expected[..]));
    scene.edit("scene.toml", "expect = 11.0", "expect = 'y.npy'");
    let against_file = scene.run("--case default --set a=-2");
    against_file.is_right_after_compiling(&[]);
    for _ in 0..2 {
        let both = "--case default --save x=both.safetensors --save y=./both.safetensors";
        scene
            .run(&format!("{both} --skip-golden"))
            .prints("saved both.safetensors");
    }
    let both = scene.folder.0.path().join("both.safetensors");
    let [x, y] = ["x", "y"].map(|name| tensor_file::read(&both, name, DataType::Float32).unwrap());
    assert!(x.array.bytes() != y.array.bytes());
    let twice = scene.run("--case default --save x=one.npy --save y=one.npy");
    twice.tells(1, "an .npy file holds one array, not 2");
    let over_expected = scene.run("--case default --save y=mine/y.npy");
    over_expected.tells(2, "which the expected y is read from");
    let clobbering = scene.run("--case default --save y=mine/x.npy");
    clobbering.tells(2, "--save would overwrite mine/x.npy");

    if cfg!(feature = "dfx") {
        let flags =
            "--case default,two-threads --set a=-2 --enable-chip-swimlane --output-prefix mine/out";
        scene.run(flags).is_right_after_compiling(&[]);
        for case in ["default", "two-threads"] {
            let trace = scene.path("out").join(case).join("merged_swimlane.json");
            assert!(fs::read_to_string(trace).unwrap().contains("\"scale"));
        }
    }
}

#[test]
fn mistakes_in_the_scene_are_named() {
    let scene = Scene::new("mine");
    let source = fs::read_to_string(scene.path("orchestration.cpp")).unwrap();
    let site = |text| {
        let line = 1 + source.lines().position(|it| it.contains(text)).unwrap();
        format!("orchestration.cpp:{line}: ")
    };
    let (misspelt, line) = scene.run_with("scene.toml", "expect =", "expetc =");
    let advice =
        format!("mine/scene.toml:{line}: tensor has no key \"expetc\"; did you mean expect?");
    misspelt.tells(1, &advice);
    let (absent, line) = scene.run_with("scene.toml", "\"add.cpp\"", "\"sum.cpp\"");
    absent.tells(1, &format!("scene.toml:{line}: source names mine/sum.cpp"));
    assert!(!scene.path("cache").exists());

    let scalar = "[[scalar]]\nname = \"a\"\ndtype = \"float32\"\nvalue = 4.0";
    let add = "core_type = \"aiv\"\nsource = \"add.cpp\"";
    for (old, new, expected) in [
        ("\"saxpy\"", "\"daxpy\"", &["does not export \"daxpy\""][..]),
        (
            "id = 1",
            "id = 2",
            &[&site("submit(&add)"), "function id 1"],
        ),
        (
            add,
            &add.replace("aiv", "aic"),
            &[&site("submit(&add)"), "id 1 is not an AIV kernel"],
        ),
        (
            scalar,
            "",
            &[&site("run_scalar"), "scalar 0, but the number given is 0"],
        ),
        (
            "value = 2.0",
            "file = 'x.npy'",
            &["scene.toml:22: tensor x: ", "mine/x.npy"],
        ),
    ] {
        let (run, _) = scene.run_with("scene.toml", old, new);
        expected.iter().for_each(|words| run.tells(1, words));
    }
    let nowhere = scene.folder.run(&["run", "other.toml"]);
    nowhere.tells(1, "other.toml");
}

#[test]
fn mistakes_in_the_code_are_named() {
    let scene = Scene::new("mine");
    let (broken, line) = scene.run_with("add.cpp", "y[i] +=", "why[i] +=");
    broken.tells(1, "mine/add.cpp:\n");
    broken.tells(1, &format!("mine/add.cpp:{line}:"));
    broken.tells(1, "why");
    let (nameless, _) = scene.run_with("add.cpp", "SIMPLER_KERNEL", "void add(int64_t *args)");
    nameless.tells(1, "mine/add.cpp does not export \"kernel_entry\"");
    let (greedy, _) = scene.run_with("add.cpp", "arg(args, 1)", "arg(args, 2)");
    greedy.tells(1, "kernel \"add\" failed");
    greedy.tells(1, "args[2] for a tensor, but the task has 2 tensors");

    let later = "int SIMPLER_TABLE_VERSION = 2; void kernel_entry(void) {}";
    fs::write(scene.path("later.c"), later).unwrap();
    let mut compile = std::process::Command::new("cc");
    compile.args(["-shared", "-fPIC", "later.c", "-o", "later.so"]);
    outcome(compile.current_dir(scene.path(""))).tells(0, "");
    let (foreign, _) = scene.run_with("scene.toml", "add.cpp", "later.so");
    foreign.tells(1, "later.so was built for version 2 of the table, not 1");

    // Another compiler does not get the results of the first.
    let run = outcome(scene.command(&[]).env("SIMPLER_CXX_PATH", "false"));
    run.tells(1, "false ended with exit status: 1");
    assert_eq!(run.stderr.matches("error:").count(), 1, "{}", run.stderr);
}

#[test]
fn a_kernels_flags_are_its_own_and_a_timed_case_makes_no_weights() {
    let scene = Scene::new("mine");
    scene.run("--case default").is_right_after_compiling(&ALL);
    scene.edit("add.cpp", "y[i] += x[i]", "y[i] += x[i] + BIAS");
    let flagged = "source = \"add.cpp\"\nflags = [\"-DBIAS=0\"]";
    scene.edit("scene.toml", "source = \"add.cpp\"", flagged);
    let run = scene.run("--case default");
    run.is_right_after_compiling(&["add.cpp"]);

    let weights = "[[tensor]]\nname = \"w\"\ndtype = \"bfloat16\"\nshape = [1000000, 500000]\n\
                   file = \"absent.npy\"\n[[scalar]]";
    scene.edit("scene.toml", "[[scalar]]", weights);
    for flags in ["", "--device 0-1"] {
        let timed = scene.run(&format!("--case default --timing-only {flags}"));
        timed.tells(0, "since --timing-only is given");
        timed.prints("result not checked");
        assert!(timed.stdout.contains("of virtual time"), "{}", timed.stdout);
    }
    let conflicts = ["--sim-clock wall", "--platform a2a3", "--save y=y.npy"];
    let dump = cfg!(feature = "dfx").then_some("--dump-args");
    for flags in conflicts.into_iter().chain(dump) {
        let refused = scene.run(&format!("--case default --timing-only {flags}"));
        refused.tells(2, "--timing-only");
    }
}
