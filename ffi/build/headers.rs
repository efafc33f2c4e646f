//! Finds each module's headers and translates them into Rust.

use std::path::{Path, PathBuf};
use std::{env, fs};

use quote::{format_ident, quote};

use crate::facts;

/// Each module and its headers. Declarations move between the files beneath these.
const MODULES: [(&str, &[&str]); 4] = [
    ("acl", &["acl/acl.h"]),
    ("rts", &["runtime/rt.h", "runtime/rts/rts_kernel.h"]),
    ("hal", &["driver/ascend_hal.h"]),
    ("dlog", &["base/dlog_pub.h"]),
];

/// The folders under an include folder that the headers expect on the include path.
const SUBFOLDERS: [&str; 5] = ["", "external", "runtime", "runtime/runtime", "profiling"];

/// Writes `modules.rs`: the translated headers, and a function that lists the test's `Module`s.
pub(crate) fn generate() {
    let folders = include_folders();
    let mut translations = Vec::new();
    let mut modules = Vec::new();
    for (name, headers) in MODULES {
        let file = format!("src/{name}.rs");
        println!("cargo::rerun-if-changed={file}");
        let source = fs::read_to_string(file).expect("the module is readable");
        let module = format_ident!("{name}");
        let declared = facts::of(&source, &source);
        let real = match locate(headers, &folders) {
            None => quote!(None),
            Some(paths) => {
                let code = translate(&paths, &folders);
                let facts = facts::of(&code, &source);
                let first = &paths[0];
                let items: syn::File = syn::parse_str(&code).expect("bindgen writes Rust");
                translations.push(quote!(pub mod #module { #items }));
                quote!(Some((#first, { use #module::*; #facts })))
            }
        };
        modules.push(quote!(Module {
            name: #name,
            wanted: &[#(#headers),*],
            declared: { use simpler_cann_sys::#module::*; use std::ffi::*; #declared },
            real: #real,
        }));
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let code = quote!(#(#translations)* pub fn modules() -> Vec<Module> { vec![#(#modules),*] });
    fs::write(out.join("modules.rs"), code.to_string()).expect("OUT_DIR is writable");
}

/// The folders of `CANN_INCLUDE_PATH` if it is set, else those of `ASCEND_HOME_PATH`.
fn include_folders() -> Vec<PathBuf> {
    let [named, home] = ["CANN_INCLUDE_PATH", "ASCEND_HOME_PATH"].map(|name| {
        println!("cargo::rerun-if-env-changed={name}");
        env::var_os(name).filter(|value| !value.is_empty())
    });
    let roots: Vec<PathBuf> = match (named, home) {
        (Some(named), _) => env::split_paths(&named).collect(),
        (None, Some(home)) => {
            let native = format!("{}-linux/include", env::consts::ARCH);
            let roots = ["include", "pkg_inc", &native];
            roots.map(|root| Path::new(&home).join(root)).into()
        }
        (None, None) => Vec::new(),
    };
    let within = |root: &PathBuf| SUBFOLDERS.map(|folder| root.join(folder));
    roots.iter().flat_map(within).collect()
}

fn locate(headers: &[&str], folders: &[PathBuf]) -> Option<Vec<String>> {
    let find = |header| {
        let mut paths = folders.iter().map(|folder| folder.join(header));
        Some(paths.find(|path| path.is_file())?.display().to_string())
    };
    headers.iter().map(find).collect()
}

fn translate(headers: &[String], folders: &[PathBuf]) -> String {
    let translated = bindgen::builder()
        .headers(headers)
        .clang_args(folders.iter().map(|dir| format!("-I{}", dir.display())))
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .formatter(bindgen::Formatter::None)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate();
    match translated {
        Ok(bindings) => bindings.to_string(),
        Err(error) => panic!("cannot parse {}: {error}", headers.join(" and ")),
    }
}
