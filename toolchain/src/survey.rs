//! Works out what a build depends on: the files that it reads, and the places where a new file
//! would be read instead.
//!
//! The preprocessor and the compiler's driver are asked before the build, and the linker reports
//! during it. Each error says why the answer cannot be known, so that the result is not cached.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::directives::Directives;
use crate::flags::Flags;
use crate::inputs::{Input, Reader};
use crate::recipe::Recipe;
use crate::{compiler, depfile};

/// What the driver looks for among its programs.
const PROGRAMS: &str = "cc1 cc1plus lto1 collect2 clang as ld";
/// What it looks for among its libraries. The linker looks for all the others.
const START_FILES: &str = "specs crti.o crtn.o crtbeginS.o crtendS.o";

/// The paths that one step of a build depends on.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    files: BTreeSet<PathBuf>,
    /// For each folder, the names that are no file there.
    vacancies: BTreeMap<PathBuf, BTreeSet<OsString>>,
    is_folder: HashMap<PathBuf, bool>,
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Survey {
    /// All but what the linker looks for.
    pub(crate) fn of_compile(recipe: &Recipe, scratch: &Path) -> Result<Self, String> {
        let mut survey = Self::default();
        let flags = Flags::read(&recipe.last_flags, &recipe.working_dir)?;
        for path in flags.paths.iter().chain(&recipe.tools()) {
            survey.watch(path)?;
        }
        survey.watch_driver(recipe, scratch)?;
        survey.watch_headers(recipe, &flags, scratch)?;
        Ok(survey)
    }

    /// What GNU ld tried to open, by its `--verbose` report.
    pub(crate) fn of_link(recipe: &Recipe, report: &[u8], scratch: &Path) -> Result<Self, String> {
        let mut survey = Self::default();
        for line in lines(report) {
            let attempt = line.strip_prefix(b"attempt to open ");
            let found = (attempt.and_then(|it| it.strip_suffix(b" succeeded")))
                .or_else(|| line.strip_prefix(b"opened script file "));
            let missed = (attempt.and_then(|it| it.strip_suffix(b" failed")))
                .or_else(|| line.strip_prefix(b"cannot find script file "));
            let Some(name) = found.or(missed) else {
                continue;
            };
            let path = recipe.working_dir.join(path_of(name));
            if path.starts_with(scratch) {
                continue;
            }
            if survey.watch(&path)? != found.is_some() {
                return Err(format!("{} came or went meanwhile", path.display()));
            } else if found.is_some() && is_thin_archive(&path) {
                return Err(format!("{} is a thin archive", path.display()));
            }
        }
        match survey.files.is_empty() {
            true => Err("the linker does not say what it reads".to_owned()),
            false => Ok(survey),
        }
    }

    /// Its paths as they are now.
    pub(crate) fn read(self, reader: &Reader) -> Result<Vec<Input>, String> {
        let files = self.files.into_iter().map(Input::file);
        let folders = (self.vacancies.into_iter()).map(|(path, names)| Input::folder(path, names));
        let read = |input: Input| {
            (reader.first_look(&input))
                .map_err(|cause| format!("{}: {cause}", input.path.display()))
        };
        files.chain(folders).map(read).collect()
    }

    /// Watches the file at `path`, or else for one to appear. It returns whether there is one.
    fn watch(&mut self, path: &Path) -> Result<bool, String> {
        let mut child = path;
        for folder in path.ancestors().skip(1) {
            let known = self.is_folder.get(folder).copied();
            let is_folder = known.unwrap_or_else(|| {
                *(self.is_folder.entry(folder.to_owned())).or_insert(folder.is_dir())
            });
            if !is_folder {
                child = folder;
                continue;
            }
            match fs::metadata(child) {
                Ok(found) if found.is_file() => {
                    self.files.insert(child.to_owned());
                    return Ok(child == path);
                }
                Ok(found) if !found.is_dir() || child.extension() == Some("gch".as_ref()) => {
                    return Err(format!("{} is not a plain file", child.display()));
                }
                _ => {}
            }
            if let Some(name) = child.file_name() {
                let names = self.vacancies.entry(folder.to_owned()).or_default();
                names.insert(name.to_owned());
            }
            break;
        }
        Ok(false)
    }

    fn watch_driver(&mut self, recipe: &Recipe, scratch: &Path) -> Result<(), String> {
        let answer = compiler::ask(recipe, &["-print-search-dirs"], scratch)?.stdout;
        for (heading, names) in [("programs: =", PROGRAMS), ("libraries: =", START_FILES)] {
            let list = lines(&answer).find_map(|line| line.strip_prefix(heading.as_bytes()));
            let list = list.ok_or("the compiler does not say where its parts are")?;
            for folder in list.split(|&byte| byte == b':') {
                let folder = recipe.working_dir.join(path_of(folder));
                for name in names.split(' ') {
                    self.watch(&folder.join(name))?;
                }
            }
        }
        Ok(())
    }

    fn watch_headers(
        &mut self,
        recipe: &Recipe,
        flags: &Flags,
        scratch: &Path,
    ) -> Result<(), String> {
        let answer = compiler::ask(recipe, &["-v", "-M", "-MT", depfile::TARGET], scratch)?;
        let read =
            depfile::parse(&answer.stdout).ok_or("the compiler does not list its headers")?;
        let read = BTreeSet::from_iter(read.iter().map(|it| recipe.working_dir.join(it)));
        let search_path = search_path(&answer.stderr, &recipe.working_dir)?;
        // The compiler behind a wrapper.
        let driver = lines(&answer.stderr).find_map(|line| line.strip_prefix(b"COLLECT_GCC="));
        if let Some(driver) = driver.map(path_of).filter(|it| it.is_absolute()) {
            self.watch(driver)?;
        }

        let mut wanted = Wanted::default();
        // Macros among the flags may be expanded in any file.
        wanted.add(&flags.words.join(&b'\n'), &recipe.working_dir.join("flags"))?;
        let is_assembly = |path: &&PathBuf| path.extension() == Some("s".as_ref());
        for path in read.iter().chain(flags.paths.iter().filter(is_assembly)) {
            if !self.watch(path)? {
                return Err(format!("{} came or went meanwhile", path.display()));
            }
            let text = fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
            wanted.add(&text, path)?;
        }
        // `-include` looks in the working folder first.
        wanted.computing.insert(recipe.working_dir.clone());
        for path in wanted.candidates(&read, &search_path) {
            self.watch(&path)?;
            let precompiled = path.with_added_extension("gch");
            // Ours is named by its inputs, and checked before each build.
            if recipe.precompiled.as_ref() != Some(&precompiled) {
                self.watch(&precompiled)?;
            }
        }
        Ok(())
    }
}

/// The headers that a build's texts ask for.
#[derive(Default)]
struct Wanted {
    names: BTreeSet<PathBuf>,
    /// The quoted names, each in the folder of the file that has it.
    beside: BTreeSet<PathBuf>,
    /// The folders of the files that include a name which no text shows.
    computing: BTreeSet<PathBuf>,
}

impl Wanted {
    fn add(&mut self, text: &[u8], path: &Path) -> Result<(), String> {
        let found = Directives::scan(text).map_err(|does| format!("{} {does}", path.display()))?;
        let folder = path.parent().unwrap_or(path);
        (self.beside).extend(found.quoted.iter().map(|name| folder.join(name)));
        (self.names).extend(
            found
                .quoted
                .into_iter()
                .chain(found.angled)
                .map(Path::to_owned),
        );
        (self.computing).extend(found.has_computed.then(|| folder.to_owned()));
        Ok(())
    }

    /// Every path at which one could be found, given the files that were `read`.
    fn candidates(
        self,
        read: &BTreeSet<PathBuf>,
        search_path: &BTreeSet<PathBuf>,
    ) -> BTreeSet<PathBuf> {
        let mut candidates = self.beside;
        let mut names = self.names;
        let folders = Vec::from_iter(search_path.union(&self.computing));
        for path in read {
            let found_as = folders.iter().filter_map(|it| path.strip_prefix(it).ok());
            names.extend(found_as.map(Path::to_owned));
            candidates.insert(path.clone());
        }
        for folder in folders {
            candidates.extend(names.iter().map(|name| folder.join(name)));
        }
        candidates
    }
}

/// The folders of headers that `-v` lists, with those that it ignores for now.
fn search_path(report: &[u8], working_dir: &Path) -> Result<BTreeSet<PathBuf>, String> {
    let mut folders = BTreeSet::new();
    let mut is_in_list = false;
    for line in lines(report) {
        let ignored = (line.strip_prefix(b"ignoring nonexistent directory \""))
            .or_else(|| line.strip_prefix(b"ignoring duplicate directory \""));
        if let Some(name) = ignored.and_then(|it| it.strip_suffix(b"\"")) {
            folders.insert(working_dir.join(path_of(name)));
        } else if line.ends_with(b" search starts here:") || line == b"End of search list." {
            is_in_list = line.starts_with(b"#");
        } else if is_in_list {
            let folder = line
                .strip_prefix(b" ")
                .map(|it| working_dir.join(path_of(it)));
            let folder = folder.filter(|it| it.is_dir());
            folders.insert(folder.ok_or("the compiler's search path cannot be understood")?);
        }
    }
    match folders.is_empty() {
        true => Err("the compiler does not say where it looks for headers".to_owned()),
        false => Ok(folders),
    }
}

/// Such an archive holds only its members' paths, and the linker does not report those.
fn is_thin_archive(path: &Path) -> bool {
    let mut start = [0; 8];
    let read = fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"!<thin>\n"
}
