//! The loader's checks, on files that CANN's compiler made. `.ci/real-kernels` downloads the library
//! that embeds them, and holds the verdicts against those that it derives from `readelf`.

use std::{env, fs};

use object::{Object, ObjectSymbol};

use crate::core_image::{self, EM_AICORE};
use crate::elf::Elf;
use crate::kernel_file;

/// The tag of the size and number of an entry's parameters, whose first word is that number.
const PARAMETER_SUMMARY: u16 = 16;

#[test]
#[ignore = "needs the files that .ci/real-kernels downloads"]
fn the_loader_agrees_with_readelf_on_real_compiler_output() {
    let list = fs::read_to_string(env::var("REAL_KERNELS_LIST").unwrap()).unwrap();
    let mut accepted = 0;
    for line in list.lines() {
        let [path, expected, entries] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let bytes = fs::read(path).unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        assert_eq!(elf.machine(), EM_AICORE, "{path}");
        match kernel_file::bare_text(&elf) {
            Ok(_) => {
                assert_eq!(expected, "ok", "{path}");
                accepted += 1;
            }
            Err(problem) => assert!(
                expected.split('|').any(|it| problem.starts_with(it)),
                "{path} {problem}"
            ),
        }

        let entries: Vec<_> = entries.split(' ').map(str::to_owned).collect();
        core_image::check_kernels(&elf, &entries).unwrap();
        let spare = core_image::check_kernels(&elf, &entries[1..]).unwrap_err();
        assert!(spare.contains(&entries[0]), "{path} {spare}");
        for entry in &entries {
            // The compiler also gives each parameter's record a symbol.
            let prefix = format!(".ParamInfo_{entry}_");
            let names = elf.0.symbols().filter_map(|symbol| symbol.name().ok());
            let parameters = names.filter(|name| name.starts_with(&prefix)).count();
            let stated = core_image::metadata(&elf, entry, PARAMETER_SUMMARY).unwrap();
            assert_eq!(stated, Some(parameters as u32), "{path} {entry}");
        }
    }
    println!("{accepted} of {} files can be loaded", list.lines().count());
    assert_eq!(list.lines().count(), 42);
}
