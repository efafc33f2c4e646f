//! Holds every declaration against CANN's own headers.
//!
//! The build script translates the headers with bindgen. The compiler then measures both sides in
//! the same way, so one run lists every difference.

use std::any::type_name;
use std::collections::BTreeMap;
use std::fmt::Debug;

#[allow(warnings, clippy::all, clippy::pedantic, clippy::restriction)]
#[allow(missing_docs, missing_debug_implementations, unreachable_pub)]
#[allow(unsafe_op_in_unsafe_fn)]
mod generated {
    use super::{Facts, Module};

    include!(concat!(env!("OUT_DIR"), "/modules.rs"));
}

/// What CANN added after 9.0. Headers that lack the first item of a row are excused the whole row.
const RECENT: [&[&str]; 3] = [
    &["ACL_DEV_ATTR_NPU_ARCH"],
    &["INFO_TYPE_CPU_TOPO"],
    &["rtTaskCfgInfo_t.enableProfiling", "rtTaskCfgInfo_t.rev"],
];

struct Module {
    name: &'static str,
    /// The headers that declare it.
    wanted: &'static [&'static str],
    declared: Facts,
    /// The first header's path and what they all say, if they were found.
    real: Option<(&'static str, Facts)>,
}

#[derive(Default)]
struct Facts {
    /// The kind and the description of each item, by name.
    items: BTreeMap<String, (&'static str, String)>,
    /// How this crate writes each struct and union, by the compiler's name for it.
    spellings: BTreeMap<&'static str, String>,
}

impl Facts {
    fn add(&mut self, kind: &'static str, name: &str, description: String) {
        self.items.insert(name.to_owned(), (kind, description));
    }

    fn function<F>(&mut self, name: &str) {
        self.add("signatures", name, type_name::<F>().to_owned());
    }

    fn alias<T>(&mut self, name: &str) {
        self.add("aliases", name, type_name::<T>().to_owned());
    }

    fn constant(&mut self, name: &str, value: impl Debug) {
        self.add("constants", name, format!("{value:?}"));
    }

    fn size<T>(&mut self, name: &str) {
        self.spellings.insert(type_name::<T>(), name.to_owned());
        let size = size_of::<T>();
        let align = align_of::<T>();
        self.add("sizes", name, format!("{size} bytes, aligned to {align}"));
    }

    fn field<T>(&mut self, owner: &str, field: &str, offset: usize) {
        // A keyword is `r#type` here and `type_` to bindgen.
        let field = field.trim_start_matches("r#").trim_end_matches('_');
        let description = format!("{} at offset {offset}", type_name::<T>());
        self.add("fields", &format!("{owner}.{field}"), description);
    }

    #[allow(dead_code, reason = "only the headers have unions")]
    fn union<T>(&mut self) {
        let word = align_of::<T>();
        let words = format!("[u{}; {}]", word * 8, size_of::<T>() / word);
        self.spellings.insert(type_name::<T>(), words);
    }

    /// The description of an item, in words that both sides share.
    fn describe(&self, name: &str) -> Option<String> {
        let in_path = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == ':';
        let (_, description) = self.items.get(name)?;
        let pieces = description.split_inclusive(|c| !in_path(c)).map(|piece| {
            let (path, rest) = piece.split_at(piece.trim_end_matches(|c| !in_path(c)).len());
            let last = path.rsplit("::").next().unwrap_or(path);
            let spelling = self.spellings.get(path).map_or(last, String::as_str);
            format!("{spelling}{rest}")
        });
        Some(pieces.collect())
    }
}

/// Prints what was compared, and returns the differences.
fn compare(module: &Module, header: &str, real: &Facts) -> Vec<String> {
    let absent = |row: &&[&str]| !real.items.contains_key(row[0]);
    let excused: Vec<_> = RECENT.into_iter().filter(absent).flatten().collect();
    let mut counts = BTreeMap::<_, usize>::new();
    let mut differences = Vec::new();
    for (name, (kind, _)) in &module.declared.items {
        if excused.contains(&&name.as_str()) {
            println!(
                "{}: {name} NOT checked: the headers predate it",
                module.name
            );
            continue;
        }
        *counts.entry(*kind).or_default() += 1;
        let [ours, theirs] = [&module.declared, real]
            .map(|facts| facts.describe(name).unwrap_or_else(|| "absent".to_owned()));
        if ours != theirs {
            differences.push(format!("{name}\n  here:    {ours}\n  headers: {theirs}"));
        }
    }
    assert!(counts.contains_key("signatures"), "the table was not read");
    let counts = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {kind}")));
    let counts = counts.join(", ");
    println!("{}: checked {counts} against {header}", module.name);
    differences
}

#[test]
fn declarations_match_the_headers() {
    let modules = generated::modules();
    let mut differences = Vec::new();
    for module in &modules {
        match &module.real {
            Some((header, real)) => differences.extend(compare(module, header, real)),
            None => {
                let wanted = module.wanted.join(" and ");
                println!("{}: NOT checked: it needs {wanted}", module.name);
            }
        }
    }
    assert!(
        modules.iter().any(|module| module.real.is_some()),
        "no CANN header was found; set ASCEND_HOME_PATH to an install, \
         or CANN_INCLUDE_PATH to the absolute paths of include folders"
    );
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}
