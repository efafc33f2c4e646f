//! Where the libraries are looked for, and in what order.

#[cfg(test)]
mod tests;

use std::env;
use std::path::{Path, PathBuf};

use crate::LoadError;
use crate::acl::Acl;
use crate::dlog::Dlog;
use crate::hal::Hal;
use crate::library::Library;
use crate::rts::Rts;
use crate::table::Table;

/// CANN's libraries. Only ACL is essential, so each of the others may hold the reason it is absent.
#[derive(Debug)]
pub struct Cann {
    /// The public runtime API.
    pub acl: Acl,
    /// The runtime beneath ACL, from the same install.
    pub rts: Result<Rts, LoadError>,
    /// The driver.
    pub hal: Result<Hal, LoadError>,
    /// CANN's log.
    pub dlog: Result<Dlog, LoadError>,
}

impl Cann {
    /// Loads the libraries from `ASCEND_HOME_PATH`, the usual install paths or the system's library
    /// path, whichever has them first. They stay loaded until the process ends.
    ///
    /// # Errors
    /// If ACL is absent, or if the first one found cannot be used: a broken install is reported
    /// rather than passed over for another.
    pub fn load() -> Result<Self, LoadError> {
        let [ascend_home, home] = ["ASCEND_HOME_PATH", "HOME"].map(|name| {
            let value = env::var_os(name).filter(|value| !value.is_empty());
            value.map(PathBuf::from)
        });
        Self::load_from(&Places::usual(ascend_home, home))
    }

    fn load_from(places: &Places) -> Result<Self, LoadError> {
        let installs: Vec<_> = places.installs.iter().map(|root| folders(root)).collect();
        let system = Vec::from_iter(places.system.then(PathBuf::new));
        let (acl, acl_library) = find::<Acl>(installs.iter().chain([&system]))?;

        let own = installs
            .iter()
            .find(|install| install.iter().any(|dir| acl.path.parent() == Some(dir)))
            .map_or_else(|| folders_around(&acl.path), Vec::clone);
        let rts = find::<Rts>([&own]).and_then(|(table, rts)| beneath(&acl_library, table, rts));
        let hal = find::<Hal>(installs.iter().chain([&places.driver, &system]));
        let dlog = find::<Dlog>([&own].into_iter().chain(&installs).chain([&system]));
        Ok(Self {
            acl,
            rts,
            hal: hal.map(|(table, _)| table),
            dlog: dlog.map(|(table, _)| table),
        })
    }
}

struct Places {
    /// The roots of CANN installs.
    installs: Vec<PathBuf>,
    /// The folders of the driver's libraries.
    driver: Vec<PathBuf>,
    /// Whether to end with the system's library path.
    system: bool,
}

impl Places {
    fn usual(ascend_home: Option<PathBuf>, home: Option<PathBuf>) -> Self {
        let shared = Path::new("/usr/local/Ascend");
        let mut installs = Vec::from_iter(ascend_home);
        for prefix in [Some(shared.to_owned()), home.map(|dir| dir.join("Ascend"))] {
            for release in ["cann", "ascend-toolkit/latest"] {
                installs.extend(prefix.as_ref().map(|prefix| prefix.join(release)));
            }
        }
        let driver = ["driver/lib64/driver", "driver/lib64"].map(|dir| shared.join(dir));
        Self {
            installs,
            driver: driver.into(),
            system: true,
        }
    }
}

/// Where the install at `root` keeps libraries.
fn folders(root: &Path) -> Vec<PathBuf> {
    let native = format!("{}-linux/lib64", env::consts::ARCH);
    let folders = ["lib64", "runtime/lib64", &native];
    folders.map(|folder| root.join(folder)).into()
}

/// The folders of the install that holds `file`, or just its own if it is laid out as none.
fn folders_around(file: &Path) -> Vec<PathBuf> {
    let folder = file.parent().unwrap_or(file).to_owned();
    // The outermost root that fits: `runtime/lib64` is also the `lib64` of `runtime`.
    let installs = folder.ancestors().map(folders);
    let install = installs.filter(|install| install.contains(&folder)).last();
    install.unwrap_or_else(|| vec![folder])
}

/// Loads `T` from the first group of folders that has one of its files.
fn find<'a, T: Table>(
    groups: impl IntoIterator<Item = &'a Vec<PathBuf>>,
) -> Result<(T, Library), LoadError> {
    let mut searched = Vec::new();
    for group in groups {
        // Releases differ in which of a library's names holds the functions.
        let mut incomplete = None;
        for file in T::FILES {
            let mut opened = group.iter().map(|folder| Library::open(folder, file));
            if let Some(library) = opened.find_map(Result::transpose).transpose()? {
                match T::resolve(&library) {
                    Ok(table) => return Ok((table, library)),
                    Err(error) => incomplete = incomplete.or(Some(error)),
                }
            }
        }
        if let Some(error) = incomplete {
            return Err(error);
        }
        for folder in group {
            if !searched.contains(folder) {
                searched.push(folder.clone());
            }
        }
    }
    let library = T::FILES[0];
    Err(LoadError::NotFound { library, searched })
}

/// Refuses an RTS other than the one that ACL calls, which `LD_LIBRARY_PATH` may have taken from
/// another install. Two copies would not know each other's contexts and streams.
fn beneath(acl: &Library, table: Rts, rts: Library) -> Result<Rts, LoadError> {
    let [theirs, ours] = [acl, &rts].map(|library| library.address("rtRegisterAllKernel"));
    if theirs.is_none() || theirs == ours {
        return Ok(table);
    }
    Err(LoadError::Unloadable {
        path: rts.path,
        message: format!("{} is bound to another copy of it", acl.path.display()),
    })
}
