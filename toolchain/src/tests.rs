use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::*;

const HEADERS: Headers = &[
    ("simpler/kernel.h", b"#define OURS 1\n"),
    (
        "simpler/own_runtime.ld",
        b"SECTIONS {} INSERT AFTER .comment;\n",
    ),
];
const SIMULATOR: Target = Target {
    chip: Chip::A2A3,
    is_simulated: true,
    orchestrates_on_host: false,
};
const KERNEL: Role = Role::Kernel(CoreKind::Aiv);

/// A folder with an awkward name, and a compiler that counts its compiles.
struct Project {
    folder: TempDir,
    settings: Settings,
}

/// A source whose result holds the text `n=N+1;`, with the value that `lines` give to `N`.
fn source(lines: &str) -> String {
    let spell = "#define Q(x) #x\n#define S(x) Q(x)";
    format!("{lines}\n{spell}\nconst char n[] = \"n=\" S(N) \"+\" S(OURS) \";\";\n")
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
        project.write("-k.c", &source("#include \"n.h\""));
        project.write("-inc/n.h", "#define N 5\n");
        project
    }

    /// Sets what the compiler does after a compile. It links no C++ library, to be quick.
    fn compiler(&self, then: &str) {
        self.script(&format!(
            "case $1 in -dumpversion) exec echo 9.4.0;; -v|-print*) exec gcc \"$@\";; esac\n\
             echo >>\"$0.runs\"\ngcc \"$@\" -nodefaultlibs || exit\n{then}"
        ));
    }

    /// Runs a line of the shell in the folder.
    fn shell(&self, line: &str) {
        let mut shell = std::process::Command::new("sh");
        let shell = shell.args(["-ec", line]).current_dir(&self.folder);
        assert!(shell.status().unwrap().success(), "{line}");
    }

    fn with_flags(flags: &str) -> Self {
        let mut project = Self::new();
        project.settings.flags = flags.split_whitespace().map(OsString::from).collect();
        project.settings.working_dir = Some(project.folder.path().to_owned());
        project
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

    fn build(&self) -> Result<Compiled> {
        let source = self.folder.path().join("-k.c");
        Ok(build(&[(KERNEL, &*source)], SIMULATOR, &self.settings, HEADERS)?.remove(0))
    }

    /// Builds, and asserts the value in the result and how often the compiler has run in all.
    #[track_caller]
    fn gives(&self, value: u32, runs: u64) -> PathBuf {
        let result = self.build().unwrap();
        let text = String::from_utf8_lossy(&result.contents);
        assert!(text.contains(&format!("n={value}+1;")), "no {value}");
        assert_eq!(self.runs(), runs);
        result.path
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
        .refresh(&inputs::Input::file("/bin/sh".into()))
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
fn a_header_that_would_now_be_found_is_compiled_in() {
    for (flags, lines, old, new) in [
        ("-Ihi -Ilo", "#include <v.h>", "lo/v.h", "hi/v.h"),
        ("-Ihi -Ilo", "#include <s/v.h>", "lo/s/v.h", "hi/s/v.h"),
        (
            "-isystem hi -isystem lo",
            "#include <v.h>",
            "lo/v.h",
            "hi/v.h",
        ),
        ("-iquote new -Ilo", "#include \"v.h\"", "lo/v.h", "new/v.h"),
        ("-Ilo", "#include \"hi/s/outer.h\"", "lo/v.h", "hi/s/v.h"),
        ("-Ilo", "#define H \"v.h\"\n#include H", "lo/v.h", "v.h"),
        ("-Ilo -include v.h", "", "lo/v.h", "v.h"),
        (
            "-Ihi",
            "#if __has_include(<s/w.h>)\n#define N 2\n#else\n#define N 1\n#endif",
            "lo/v.h",
            "hi/s/w.h",
        ),
    ] {
        let project = Project::with_flags(flags);
        project.write("-k.c", &source(lines));
        project.write("hi/s/outer.h", "#include \"v.h\"\n");
        project.write(old, "#define N 1\n");
        project.gives(1, 1);
        project.write("hi/s/unrelated.h", "");
        project.gives(1, 1);
        project.write(new, "#define N 2\n");
        project.gives(2, 2);
    }
}

#[test]
fn a_precompiled_header_is_an_input() {
    let project = Project::with_flags("-include v.h");
    project.write("-k.c", &source(""));
    project.write("v.h", "#define N 1\n");
    // The compiler takes a precompiled header only as the first.
    project.script(
        "case $1 in -v|-print*) ;; *) echo >>\"$0.runs\";; esac\nexec gcc -include v.h \"$@\" -w",
    );
    project.gives(1, 1);
    project.write("v.h.gch", "not one that it can use");
    project.gives(1, 2);
    project.write("v.h.gch", "nor is this");
    project.gives(1, 3);
}

#[test]
fn a_file_that_the_flags_bring_in_is_an_input() {
    let object = "gcc -fPIC -c v.c -DN=$N";
    let archive = |name| format!("{object}; rm -f {name}; ar rcs {name} v.o");
    for (flags, make, remake) in [
        ("v.c -Ilo", "echo \"#define N $N\" >lo/v.h".to_owned(), None),
        ("v.c @outer", "echo -DN=$N >inner".to_owned(), None),
        ("v.o", object.to_owned(), None),
        ("libv.a", archive("libv.a"), None),
        (
            "-Lhi -Llo -lv",
            archive("lo/libv.a"),
            Some(archive("hi/libv.a")),
        ),
        ("-Llo -lscript", archive("lo/libv.a"), None),
    ] {
        let project = Project::with_flags(flags);
        project.write("-k.c", "extern const char n[];\nconst char *p = n;\n");
        let lines = "#ifndef N\n#include <v.h>\n#endif\n#define OURS 1";
        project.write("v.c", &source(lines));
        project.write("outer", "'@inner'");
        project.write("lo/libscript.so", "INPUT(-lv)");
        project.shell(&format!("mkdir hi; N=1; {make}"));
        project.gives(1, 1);
        project.gives(1, 1);
        project.shell(&format!("N=2; {}", remake.unwrap_or(make)));
        project.gives(2, 2);
    }
}

#[test]
fn a_build_whose_inputs_cannot_be_known_is_never_a_hit() {
    let project = Project::new();
    project.write("-k.c", r#"asm(".data\n.globl n\nn: .incbin \"da" "ta\"");"#);
    for value in [1, 2] {
        project.write("data", &format!("n={value}+1;"));
        project.gives(value, value.into());
    }

    let project = Project::with_flags("libv.a");
    project.write("-k.c", "extern const char n[];\nconst char *p = n;\n");
    project.write("v.c", &source("#define OURS 1"));
    project.shell("gcc -fPIC -c v.c -DN=1; ar rcsT libv.a v.o");
    project.gives(1, 1);
    project.shell("gcc -fPIC -c v.c -DN=2");
    project.gives(2, 2);
}

#[test]
fn a_header_removed_during_the_compile_is_not_taken_as_absent() {
    let project = Project::new();
    project.write("n.h", "#define N 7\n");
    project.compiler("rm -f n.h");
    project.gives(7, 1);
    project.gives(5, 2);
}

#[test]
fn the_results_used_longest_ago_are_evicted_and_nothing_else() {
    let mut project = Project::new();
    let build = |project: &Project, value: u32, runs| {
        let padding = "char padding[200000] = {1};";
        project.write("-inc/n.h", &format!("#define N {value}\n{padding}"));
        project.gives(value, runs)
    };
    project.settings.cache_max_bytes = Some(600_000);
    let [first, second] = [1, 2].map(|value| build(&project, value, value.into()));
    let notes = first.with_file_name("notes.so");
    fs::write(&notes, vec![0; 1 << 20]).unwrap();
    build(&project, 1, 2);
    let third = build(&project, 3, 3);
    assert!(first.exists() && !second.exists() && third.exists());

    // A result that is in use stays, and the caller gets one that does not.
    project.settings.cache_max_bytes = Some(0);
    let _pin = lock::Lock::pin(&first).unwrap();
    let fourth = build(&project, 4, 4);
    assert!(first.exists() && notes.exists() && !third.exists() && !fourth.exists());
}

#[test]
fn builds_at_once_survive_each_others_evictions() {
    let mut project = Project::new();
    project.settings.cache_max_bytes = Some(0);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..2).for_each(|_| drop(project.build().unwrap())));
        }
    });
}

#[test]
fn a_damaged_cache_or_an_interrupted_compile_only_costs_a_rebuild() {
    let project = Project::new();
    let result = project.gives(5, 1);
    let root = result.ancestors().nth(2).unwrap();
    let in_use = scratch::Scratch::new(root).unwrap();
    let abandoned = project.write("cache/compiled-v1/partial/partial0/lock", "");
    project.gives(5, 1);
    assert!(in_use.path().exists() && !abandoned.parent().unwrap().exists());

    let mut runs = 1;
    for part in [
        result.clone(),
        result.with_extension("sum"),
        result.with_file_name("inputs"),
    ] {
        let whole = fs::read(&part).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() - 1] ^= 1;
        for damaged in [Some(&whole[..whole.len() / 2]), Some(&flipped), None] {
            match damaged {
                Some(bytes) => fs::write(&part, bytes).unwrap(),
                None => fs::remove_file(&part).unwrap(),
            }
            runs += 1;
            project.gives(5, runs);
        }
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
    let mut settings = Settings {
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
            assert!(String::from_utf8_lossy(&result.contents).contains(word));
        }
        assert_eq!(
            build(&sources, SIMULATOR, &settings, HEADERS).unwrap(),
            results
        );
        let slots = fs::read_dir(results[0].path.ancestors().nth(2).unwrap()).unwrap();
        let files = slots.flat_map(|slot| fs::read_dir(slot.unwrap().path()).unwrap());
        let files = files.map(|file| file.unwrap().path());
        assert_eq!(
            files
                .filter(|it| it.extension() == Some("gch".as_ref()))
                .count(),
            headers
        );
    }
    // With flags of its own, a kernel needs no other, and a macro still reaches the library.
    let flags = [["-g", "-Winvalid-pch", "-Werror"], ["-DOWN", "-g", "-w"]];
    let flags = flags.map(|it| it.map(OsString::from));
    let flagged = flags.each_ref().map(|flags| Source {
        flags,
        ..sources[0].into()
    });
    let results = build(&flagged, SIMULATOR, &settings, HEADERS).unwrap();
    for (result, word) in results.iter().zip(["second-word", "own-word"]) {
        let text = String::from_utf8_lossy(&result.contents);
        assert!(text.contains(word) && text.contains(".debug_info"));
    }
    let is_precompilable = |flag: &str| {
        let mut settings = settings.clone();
        settings.flags.push(flag.into());
        let path = sources[0].1.to_owned();
        let recipe = Recipe::new(
            KERNEL,
            path,
            SIMULATOR,
            &settings,
            Path::new("/"),
            &Default::default(),
        );
        recipe.unwrap().precompilable.is_some()
    };
    assert_eq!(
        ["-g", "-DN=1", "-O0", "-Wp,-UX"].map(is_precompilable),
        [true, true, false, false]
    );
    project.write(
        "own/pto/pto-inst.hpp",
        "#ifndef PTO\n#define PTO \"user-word\"\n#endif\n",
    );
    settings.include_dirs = vec![project.folder.path().join("own")];
    let results = build(&sources[..1], SIMULATOR, &settings, HEADERS).unwrap();
    assert!(String::from_utf8_lossy(&results[0].contents).contains("user-word"));
}

#[test]
fn another_compilers_results_need_none_of_its_libraries() {
    let project = Project::new();
    project.script("exec g++ \"$@\"");
    let source = "void kernel_entry(int n) { try { throw n; } catch (...) {} }";
    let source = project.write("throws.cpp", source);
    let result = build(&[(KERNEL, &*source)], SIMULATOR, &project.settings, HEADERS).unwrap();
    let names = String::from_utf8_lossy(&result[0].contents);
    assert!(names.contains("libc.so") && names.contains(".debug_line"));
    assert!(!names.contains("libstdc++.so") && !names.contains("libgcc_s.so"));
}

#[test]
fn only_a_call_of_a_dcci_that_is_not_the_librarys_hides_write_backs() {
    let hides = |rest: &str| recipe::hides_dcci(&format!("# define  dcci(...)\n{rest}"), true);
    assert!(hides("y[0] = 1 / 2; /* why */ dcci (y, 0); // all"));
    assert!(!hides("y[0] = 1;"));
    assert!(!hides("// dcci(y, 0);\n/* see\n dcci(y, 0); */"));
    assert!(!recipe::hides_dcci("dcci(y, 0);", true));
    assert!(recipe::hides_dcci("#include \"own.h\"\ndcci(y, 0);", false));
}
