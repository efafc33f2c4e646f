//! `build-images.sh --kernel` and `Sources` give CANN's compiler and linker the same flags.

use std::fs;
use std::path::Path;
use std::process::Command;

use simpler_abi::{Chip, CoreKind};
use simpler_toolchain::{Role, Settings, Target};

use crate::{ROOT, succeed};

/// Serves as compiler and linker. The "image" is the arguments of both, one to a line.
const RECORDER: &str = r#"#!/bin/sh
for word; do
    case $last in -o) out=$word ;; -MF) echo x: >"$word" ;; *) case $word in *.o | */compiled) object=$word ;; esac ;; esac
    last=$word
done
{ [ -z "$object" ] || cat "$object"; printf '%s\n' "$@"; } >"$out"
"#;

/// The recorded flags, without the files of this one build, and with our headers' folder as `OURS`.
fn flags(recorded: &[u8]) -> Vec<String> {
    let mut words = str::from_utf8(recorded).unwrap().lines();
    let mut flags = Vec::new();
    let mut ours = None;
    while let Some(word) = words.next() {
        match word {
            "-o" | "-MF" | "-MT" => drop(words.next()),
            "-MD" => {}
            "-I" => {
                let folder = words.next().unwrap();
                flags.push(folder.replace(*ours.get_or_insert(folder), "OURS"));
            }
            _ if [".cpp", ".o", "/compiled"]
                .iter()
                .any(|end| word.ends_with(end)) => {}
            _ => flags.push(word.to_owned()),
        }
    }
    flags
}

#[test]
fn the_script_and_the_toolchain_compile_a_kernel_alike() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("recorder"), RECORDER).unwrap();
    let install = "install -D recorder bin/ccec; install recorder bin/ld.lld";
    succeed(
        Command::new("sh")
            .args(["-ec", install])
            .current_dir(&folder),
    );
    let pto = path("p t o");
    let settings = Settings {
        cann: Some(path("")),
        cache_dir: Some(path("cache")),
        pto_isa_root: Some(pto.clone()),
        ..Settings::default()
    };
    for (kind, word, unit) in [
        (CoreKind::Aic, "aic", "cube"),
        (CoreKind::Aiv, "aiv", "vec"),
    ] {
        let name = &format!("k.{word}.cpp");
        let source = path(name);
        fs::write(&source, "").unwrap();
        succeed(
            Command::new(Path::new(ROOT).join("scripts/build-images.sh"))
                .args(["--out", ".", "--kernel", name])
                .env("ASCEND_HOME_PATH", path(""))
                .env("PTO_ISA_ROOT", &pto)
                .current_dir(&folder),
        );
        for (chip, core) in [(Chip::A2A3, "c220"), (Chip::A5, "c310")] {
            let target = Target {
                chip,
                is_simulated: false,
                orchestrates_on_host: false,
            };
            let sources = [(Role::Kernel(kind), source.as_path())];
            let built = simpler_toolchain::build(&sources, target, &settings, &[]).unwrap();
            let found = flags(&fs::read(path(chip.name).join("k.elf")).unwrap());
            assert_eq!(found, flags(&built[0].contents));

            let has = |flag: &str| found.iter().any(|it| it == flag);
            assert!(has(&format!("--cce-aicore-arch=dav-{core}-{unit}")));
            assert!(has(&format!("--defsym=simpler_for_{}_{word}=0", chip.name)));
            assert!(has("--emit-relocs"));
            assert!(has("-DMEMORY_BASE") && has("OURS/peer"));
            assert!(has(&format!("{}/include/pto", pto.display())));
            assert_eq!(has("-cce-vf-aa-between-iters=true"), chip == Chip::A5);
            assert_eq!(has("-DSIMPLER_A5"), chip == Chip::A5);
        }
    }
}
