//! The loader against tiny libraries, compiled here.

use std::fs;
use std::process::Command;

use tempfile::{TempDir, tempdir};

use super::*;

/// Builds a library whose functions all return `answer`. It needs the libraries in `links`.
fn build(path: &Path, functions: &[&str], answer: i32, links: &[&Path]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let source = path.with_extension("c");
    let define = |name| format!("int {name}(void) {{ return {answer}; }}\n");
    fs::write(&source, String::from_iter(functions.iter().map(define))).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-nostdlib", "-Wl,--no-as-needed", "-o"]);
    let status = cc.args([path, &source]).args(links).status().unwrap();
    assert!(status.success());
}

/// Builds a library with just the required functions of `T`.
fn complete<T: Table>(root: &TempDir, file: &str) -> PathBuf {
    let path = root.path().join(file);
    build(&path, T::REQUIRED, 0, &[]);
    path
}

/// Searches the installs `first` and `second`, and the folder `driver`.
fn load(root: &TempDir) -> Result<Cann, LoadError> {
    Cann::load_from(&Places {
        installs: vec![root.path().join("first"), root.path().join("second")],
        driver: vec![root.path().join("driver")],
        system: false,
    })
}

/// Runs the calling test again with `folders` as the system's library path, and `RERUN_ROOT` set.
/// The dynamic linker reads that path only when a process starts.
fn rerun_with_system_path(root: &TempDir, folders: &[&str]) {
    let folders = folders.iter().map(|folder| root.path().join(folder));
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap())
        .env(RERUN_ROOT, root.path())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

const RERUN_ROOT: &str = "RERUN_TEST_ROOT";

fn load_with_system(installs: &[PathBuf]) -> Result<Cann, LoadError> {
    Cann::load_from(&Places {
        installs: installs.to_vec(),
        driver: Vec::new(),
        system: true,
    })
}

#[test]
fn ascend_home_comes_before_the_usual_installs() {
    let places = Places::usual(Some("/opt/mine".into()), Some("/home/me".into()));
    let expected = [
        "/opt/mine",
        "/usr/local/Ascend/cann",
        "/usr/local/Ascend/ascend-toolkit/latest",
        "/home/me/Ascend/cann",
        "/home/me/Ascend/ascend-toolkit/latest",
    ];
    assert_eq!(places.installs, expected.map(PathBuf::from));
    assert_eq!(Places::usual(None, None).installs, places.installs[1..3]);
}

#[test]
fn the_install_decides_then_the_name_then_the_folder() {
    let root = tempdir().unwrap();
    let native = format!("first/{}-linux/lib64/libacl_rt.so", env::consts::ARCH);
    let worst_first = [
        "second/lib64/libacl_rt.so",
        "first/lib64/libascendcl.so",
        &native,
        "first/runtime/lib64/libacl_rt.so",
        "first/lib64/libacl_rt.so",
    ];
    for file in worst_first {
        let path = complete::<Acl>(&root, file);
        assert_eq!(load(&root).unwrap().acl.path, path);
    }
}

#[test]
fn functions_outlive_their_table_and_optional_ones_are_listed() {
    fn shareable(_: &(impl Send + Sync)) {}
    let root = tempdir().unwrap();
    let functions = [Acl::REQUIRED, &["aclFinalizeReference"]].concat();
    let acl = root.path().join("first/lib64/libacl_rt.so");
    build(&acl, &functions, 42, &[]);
    let hal = root.path().join("driver/libascend_hal.so");
    build(&hal, &["halGetDeviceInfo", "halMemCtl"], 0, &[]);

    let cann = load(&root).unwrap();
    shareable(&cann);
    assert!(cann.acl.aclFinalizeReference.is_some());
    assert_eq!(cann.acl.missing().len(), 6);
    let missing = [
        "halGetDeviceInfoByBuff",
        "halResMap",
        "halResUnmap",
        "drvDeviceGetPhyIdByIndex",
        "prof_drv_start",
        "prof_stop",
    ];
    assert_eq!(cann.hal.as_ref().unwrap().missing(), missing);
    let finalize = cann.acl.aclFinalize;
    drop(cann);
    // SAFETY: it was compiled above as `int aclFinalize(void)`.
    assert_eq!(unsafe { finalize() }, 42);
}

#[test]
fn an_absent_library_names_the_places_and_the_remedy() {
    let root = tempdir().unwrap();
    let error = load(&root).unwrap_err();
    let LoadError::NotFound { library, searched } = &error else {
        panic!("{error}");
    };
    assert_eq!((*library, searched.len()), ("libacl_rt.so", 6));
    let message = error.to_string();
    assert!(message.contains("second/runtime/lib64") && message.contains("ASCEND_HOME_PATH"));

    complete::<Acl>(&root, "first/lib64/libacl_rt.so");
    let message = load(&root).unwrap().hal.unwrap_err().to_string();
    assert!(message.contains("libascend_hal.so") && message.contains("Ascend driver"));
}

#[test]
fn a_broken_library_is_reported_and_not_passed_over() {
    let root = tempdir().unwrap();
    complete::<Acl>(&root, "second/lib64/libacl_rt.so");
    let broken = root.path().join("first/lib64/libacl_rt.so");
    let expect = |reason: &str| {
        let error = load(&root).unwrap_err();
        assert!(matches!(&error, LoadError::Unloadable { path, .. } if *path == broken));
        let message = error.to_string();
        assert!(message.contains(reason), "{message}");
        assert!(message.contains("set_env.sh"));
        fs::remove_file(&broken).unwrap();
    };

    let dependency = root.path().join("libgone.so");
    build(&dependency, &["gone"], 0, &[]);
    build(&broken, Acl::REQUIRED, 0, &[&dependency]);
    fs::remove_file(&dependency).unwrap();
    expect("libgone.so");
    fs::write(&broken, [b'x'; 100]).unwrap();
    expect("invalid ELF header");
    std::os::unix::fs::symlink(dependency, &broken).unwrap();
    expect("No such file");
}

#[test]
fn every_missing_symbol_is_named() {
    let root = tempdir().unwrap();
    let symbols = vec!["aclInit", "aclrtMalloc", "aclrtDestroyEvent"];
    let mut functions = Acl::REQUIRED.to_vec();
    functions.retain(|name| !symbols.contains(name));
    let path = root.path().join("first/lib64/libacl_rt.so");
    build(&path, &functions, 0, &[]);
    complete::<Acl>(&root, "second/lib64/libacl_rt.so");

    let error = load(&root).unwrap_err();
    let message = error.to_string();
    assert!(message.contains("libacl_rt.so lacks aclInit, aclrtMalloc, aclrtDestroyEvent"));
    assert_eq!(error, LoadError::MissingSymbols { path, symbols });
}

#[test]
fn dlog_is_whichever_name_has_the_functions() {
    let root = tempdir().unwrap();
    complete::<Acl>(&root, "first/lib64/libacl_rt.so");
    let preferred = root.path().join("first/lib64/libunified_dlog.so");
    build(&preferred, &["CheckLogLevel"], 0, &[]);
    let other = complete::<Dlog>(&root, "first/lib64/libascendalog.so");
    assert_eq!(load(&root).unwrap().dlog.unwrap().path, other);
}

#[test]
fn rts_comes_only_from_the_install_of_acl() {
    let root = tempdir().unwrap();
    complete::<Acl>(&root, "second/lib64/libacl_rt.so");
    complete::<Rts>(&root, "first/lib64/libruntime.so");
    let rts = load(&root).unwrap().rts;
    assert!(matches!(rts, Err(LoadError::NotFound { .. })), "{rts:?}");

    let own = complete::<Rts>(&root, "second/runtime/lib64/libruntime.so");
    assert_eq!(load(&root).unwrap().rts.unwrap().path, own);
}

#[test]
fn rts_is_refused_if_acl_is_bound_to_another() {
    let root = tempdir().unwrap();
    let foreign = complete::<Rts>(&root, "second/lib64/libruntime.so");
    let acl = root.path().join("second/lib64/libacl_rt.so");
    build(&acl, Acl::REQUIRED, 0, &[&foreign]);
    assert_eq!(load(&root).unwrap().rts.unwrap().path, foreign);

    complete::<Rts>(&root, "first/lib64/libruntime.so");
    let acl = root.path().join("first/lib64/libacl_rt.so");
    build(&acl, Acl::REQUIRED, 0, &[&foreign]);
    let message = load(&root).unwrap().rts.unwrap_err().to_string();
    assert!(message.contains("bound to another copy"), "{message}");
}

#[test]
fn the_system_path_is_last_and_leads_to_its_own_rts() {
    let Some(root) = env::var_os(RERUN_ROOT).map(PathBuf::from) else {
        let root = tempdir().unwrap();
        complete::<Acl>(&root, "first/lib64/libascendcl.so");
        complete::<Acl>(&root, "system/runtime/lib64/libacl_rt.so");
        complete::<Rts>(&root, "system/lib64/libruntime.so");
        complete::<Rts>(&root, "stray/libruntime.so");
        complete::<Hal>(&root, "stray/libascend_hal.so");
        return rerun_with_system_path(&root, &["stray", "system/runtime/lib64"]);
    };
    let cann = load_with_system(&[root.join("first")]).unwrap();
    assert_eq!(cann.acl.path, root.join("first/lib64/libascendcl.so"));

    let cann = load_with_system(&[]).unwrap();
    assert!(cann.acl.path.starts_with(root.join("system/runtime")));
    assert!(cann.rts.unwrap().path.starts_with(root.join("system")));
    assert_eq!(cann.hal.unwrap().path, root.join("stray/libascend_hal.so"));
}

#[test]
fn the_system_path_tells_an_absent_dependency_from_an_absent_library() {
    if env::var_os(RERUN_ROOT).is_none() {
        let root = tempdir().unwrap();
        let dependency = complete::<Hal>(&root, "libgone.so");
        let acl = root.path().join("system/libacl_rt.so");
        build(&acl, Acl::REQUIRED, 0, &[&dependency]);
        fs::remove_file(dependency).unwrap();
        return rerun_with_system_path(&root, &["system"]);
    }
    let error = load_with_system(&[]).unwrap_err();
    assert!(matches!(&error, LoadError::Unloadable { message, .. } if message.contains("libgone")));
    assert!(matches!(
        Library::open(Path::new(""), "libgone.so"),
        Ok(None)
    ));
}
