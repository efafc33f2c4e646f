use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::*;

const HEADERS: Headers = &[("simpler/kernel.h", b"#define OURS 1\n")];
const SIMULATOR: Target = Target {
    chip: Chip::A2A3,
    is_simulated: true,
    orchestrates_on_host: false,
};
const KERNEL: Role = Role::Kernel(CoreKind::Aiv);

/// A folder with an awkward name, and a compiler that counts its runs. Its results are the
/// preprocessor's, which are quick to make and can be read.
struct Project {
    folder: TempDir,
    settings: Settings,
}

impl Project {
    fn new() -> Self {
        let folder = TempDir::with_prefix("a b$(x);#'\\é:").unwrap();
        let settings = Settings {
            compiler: Some(folder.path().join("cxx")),
            cache_dir: Some(folder.path().join("cache")),
            include_dirs: vec![folder.path().join("-inc")],
            ..Settings::default()
        };
        let project = Self { folder, settings };
        project.compiler("");
        project.write("-k.c", "#include \"n.h\"\nint n = N + OURS;\n");
        project.write("-inc/n.h", "#define N 5\n");
        project
    }

    /// Sets what the compiler does afterwards.
    fn compiler(&self, then: &str) {
        self.script(&format!(
            "[ $1 = -dumpversion ] && exec echo 9.4.0\n\
             echo >>\"$0.runs\"\ng++ -E \"$@\" || exit\n{then}"
        ));
    }

    /// Makes these lines the compiler.
    fn script(&self, lines: &str) {
        let script = format!("#!/bin/sh\n{lines}\n");
        let path = self.write("cxx.text", &script).with_extension("");
        // A file that this process has written may still be open in another test's child.
        let mut copy = std::process::Command::new("cp");
        let copy = copy.arg(path.with_extension("text")).arg(&path);
        assert!(copy.status().unwrap().success());
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn build(&self) -> Result<PathBuf> {
        let source = self.folder.path().join("-k.c");
        Ok(build(&[(KERNEL, &source)], SIMULATOR, &self.settings, HEADERS)?.remove(0))
    }

    /// Builds, and asserts the value in the result and how often the compiler has run in all.
    #[track_caller]
    fn gives(&self, value: u32, runs: u64) -> PathBuf {
        let result = self.build().unwrap();
        let text = fs::read_to_string(&result).unwrap();
        assert!(text.contains(&format!("int n = {value} + 1;")), "{text}");
        assert_eq!(self.runs(), runs);
        result
    }

    fn runs(&self) -> u64 {
        let count = fs::metadata(self.folder.path().join("cxx.runs"));
        count.unwrap().len()
    }
}

#[test]
fn only_a_change_of_content_rebuilds() {
    let mut project = Project::new();
    let first = project.gives(5, 1);
    project.write("-inc/n.h", "#define N 5\n");
    project.write("unrelated.h", "");
    assert_eq!(project.gives(5, 1), first);

    // The same size and the same time of writing.
    let header = project.folder.path().join("-inc/n.h");
    let time = fs::metadata(&header).unwrap().modified().unwrap();
    project.write("-inc/n.h", "#define N 6\n");
    fs::File::open(&header).unwrap().set_modified(time).unwrap();
    assert_ne!(project.gives(6, 2), first);
    project.write("-inc/n.h", "#define N 5\n");
    assert_eq!(project.gives(5, 2), first);

    project.write("n.h", "#define N M\n#ifndef M\n#define M 7\n#endif\n");
    project.gives(7, 3);
    project.settings.flags.push("-DM=8".into());
    project.gives(8, 4);
    project.compiler("# a newer one");
    project.gives(8, 5);
    project.gives(8, 5);
}

#[test]
fn a_stamp_stands_for_a_digest_only_while_it_is_the_same() {
    let project = Project::new();
    let reader = inputs::Reader::default();
    let old = reader
        .refresh(&inputs::Input::unread("/bin/sh".into()))
        .unwrap();
    let mut marked = old.clone();
    marked.digest = 7;
    assert_eq!(reader.refresh(&marked).unwrap().digest, 7);
    marked.path = project.write("new.h", "");
    assert_ne!(reader.refresh(&marked).unwrap().digest, 7);
    assert!(marked.has_changed_since(SystemTime::now() - Duration::from_secs(60)));
    assert!(!old.has_changed_since(SystemTime::now() - Duration::from_secs(60)));
}

#[test]
fn a_header_edited_during_the_compile_is_not_taken_as_compiled() {
    let project = Project::new();
    project.compiler("grep -q 9 ./-inc/n.h || { sleep 0.05; echo '#define N 9' >./-inc/n.h; }");
    project.gives(5, 1);
    project.gives(9, 2);
    project.gives(9, 2);
}

#[test]
fn builds_at_once_compile_once() {
    let project = Project::new();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| project.gives(5, 1));
        }
    });
}

#[test]
fn a_damaged_cache_or_an_interrupted_compile_only_costs_a_rebuild() {
    let project = Project::new();
    let result = project.gives(5, 1);
    let (partial, list) = (
        result.with_file_name("partial0"),
        result.with_file_name("inputs"),
    );
    fs::create_dir(&partial).unwrap();
    fs::write(&result, "").unwrap();
    project.gives(5, 2);
    assert!(!partial.exists());
    for (runs, damaged) in (3..).zip([&b""[..], b"text", &fs::read(&list).unwrap()[..60]]) {
        fs::write(&list, damaged).unwrap();
        project.gives(5, runs);
    }
    project.compiler("kill -KILL $$");
    for _ in 0..2 {
        let error = project.build().unwrap_err().to_string();
        assert!(error.ends_with("ended with signal: 9 (SIGKILL)"), "{error}");
    }
}

#[test]
fn failures_name_their_cause() {
    let mut project = Project::new();
    let fails = |project: &Project, words: &[&str]| {
        let error = project.build().unwrap_err().to_string();
        assert!(words.iter().all(|it| error.contains(it)), "{error}");
    };
    project.write("-k.c", "\n#error not yet\n");
    fails(&project, &["cannot compile", "-k.c:2:", "not yet"]);
    project.write("-k.c", "#include <pto/pto-inst.hpp>\n");
    fails(&project, &["help: it needs the PTO tile library"]);
    project.settings.pto_isa_root = Some(project.folder.path().join("isa"));
    fails(&project, &["isa has no include/pto"]);
    project.write("isa/include/pto/pto-inst.hpp", "#error too new\n");
    fails(
        &project,
        &["too new", "is version 9, and this needs g++ 14"],
    );
    project.settings.compiler = Some("g++ -m32".into());
    fails(&project, &["there is no compiler \"g++ -m32\""]);
    fs::remove_file(project.folder.path().join("-k.c")).unwrap();
    fails(&project, &["cannot read", "-k.c"]);
}

#[test]
fn kernels_share_one_precompiled_pto_library_until_it_changes() {
    const HEADERS: Headers = &[
        ("simpler/kernel.h", b""),
        (pto::HEADER, b"#include <pto/pto-inst.hpp>\n"),
    ];
    let project = Project::new();
    let settings = Settings {
        compiler: Some("g++".into()),
        pto_isa_root: Some(project.folder.path().join("pto")),
        ..project.settings.clone()
    };
    let source = |name, first| {
        let body = "#include <pto/pto-inst.hpp>\nconst char *kernel_entry() { return PTO; }";
        project.write(name, &format!("{first}\n{body}"))
    };
    let sources = [
        source("a.cpp", ""),
        source("b.cpp", ""),
        source("c.cpp", "#define OWN"),
    ];
    let sources = sources.each_ref().map(|it| (KERNEL, &**it));
    for (word, headers) in [("first-word", 1), ("second-word", 2)] {
        let library = format!(
            "#pragma once\n#ifdef OWN\n#define PTO \"own-word\"\n#else\n#define PTO {word:?}\n#endif\n"
        );
        project.write("pto/include/pto/pto-inst.hpp", &library);
        let results = build(&sources, SIMULATOR, &settings, HEADERS).unwrap();
        for (result, word) in results.iter().zip([word, word, "own-word"]) {
            assert!(String::from_utf8_lossy(&fs::read(result).unwrap()).contains(word));
        }
        assert_eq!(
            build(&sources, SIMULATOR, &settings, HEADERS).unwrap(),
            results
        );
        let slots = fs::read_dir(results[0].ancestors().nth(2).unwrap()).unwrap();
        let files = slots.flat_map(|slot| fs::read_dir(slot.unwrap().path()).unwrap());
        let files = files.map(|file| file.unwrap().path());
        assert_eq!(
            files
                .filter(|it| it.extension() == Some("gch".as_ref()))
                .count(),
            headers
        );
    }
}

#[test]
fn another_compilers_results_need_none_of_its_libraries() {
    let project = Project::new();
    project.script("exec g++ \"$@\"");
    let source = "void kernel_entry(int n) { try { throw n; } catch (...) {} }";
    let source = project.write("throws.cpp", source);
    let result = build(&[(KERNEL, &source)], SIMULATOR, &project.settings, HEADERS).unwrap();
    let result = fs::read(&result[0]).unwrap();
    let names = String::from_utf8_lossy(&result);
    assert!(names.contains("libc.so") && !names.contains(".debug_info"));
    assert!(!names.contains("libstdc++.so") && !names.contains("libgcc_s.so"));
}
