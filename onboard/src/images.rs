//! Finds the device's images, and refuses those that do not go with this build.

use std::env;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use simpler_abi::Chip;
use simpler_abi::images::{BOOTSTRAP_ENTRY, INIT_ENTRY, RUN_ENTRY, Stamp};
use simpler_abi::table::VERSION_SYMBOL;
use simpler_host::environment::{IMAGES, Variable};
use simpler_host::{CodeFile, Error, Result};

use crate::core_image;
use crate::elf::Elf;

pub(crate) const STAMP: Stamp = Stamp::CURRENT;

/// The folder that `scripts/build-images.sh` has filled.
#[derive(Clone, Debug)]
pub struct Images {
    /// Where it is.
    pub folder: PathBuf,
}

/// The checked images of one chip.
#[derive(Debug)]
pub(crate) struct ChipImages {
    pub(crate) bootstrap: Arc<[u8]>,
    pub(crate) runtime: Arc<[u8]>,
    pub(crate) resident: Arc<[u8]>,
}

impl ChipImages {
    /// The ELF machine of the AICores' own image, which kernels must share.
    pub(crate) fn core_machine(&self) -> Result<u16> {
        Ok(Elf::parse(&self.resident).map_err(Error::device)?.machine())
    }
}

fn feature_list(stamp: Stamp) -> String {
    stamp.feature_names().collect::<Vec<_>>().join(",")
}

/// The command that builds images for this build.
fn remedy() -> String {
    let flags = if feature_list(STAMP) == "dfx" {
        String::new()
    } else {
        format!(" --features '{}'", feature_list(STAMP))
    };
    format!("run scripts/build-images.sh{flags} from the source of this simpler")
}

/// Refuses `image` unless its stamp is the one wanted.
pub(crate) fn compare(image: impl Display, found: Stamp, wanted: Stamp) -> Result<()> {
    let difference = if found.layout != wanted.layout {
        format!(
            "its layout hash is {:016x}, and this build's is {:016x}",
            found.layout, wanted.layout
        )
    } else if found != wanted {
        format!(
            "it has the features [{}], and this build has [{}]",
            feature_list(found),
            feature_list(wanted)
        )
    } else {
        return Ok(());
    };
    Err(Error::unavailable(format_args!(
        "{image} is stale: {difference}; {}",
        remedy()
    )))
}

impl Images {
    /// Looks in `SIMPLER_IMAGES_PATH` if that is set; otherwise in `../share/simpler/images` from
    /// the program, and then in `simpler/images` of the user's data folder.
    pub fn find() -> Result<Self> {
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let places = IMAGES.path().map(|folder| vec![folder]).unwrap_or_else(|| {
            let beside = env::current_exe()
                .ok()
                .and_then(|program| Some(program.ancestors().nth(2)?.join("share")));
            let data =
                variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
            beside
                .into_iter()
                .chain(data)
                .map(|share| share.join("simpler/images"))
                .collect()
        });
        match places.iter().find(|folder| folder.join("aicpu").is_dir()) {
            Some(folder) => Ok(Self {
                folder: folder.clone(),
            }),
            None => {
                let places: Vec<_> = places
                    .iter()
                    .map(|folder| folder.display().to_string())
                    .collect();
                Err(Error::unavailable(format_args!(
                    "the device's images are not in {}; {}, or set {}",
                    places.join(" or "),
                    remedy(),
                    IMAGES.name()
                )))
            }
        }
    }

    /// The library of the built-in workloads' orchestration functions.
    pub fn workloads(&self) -> PathBuf {
        self.folder.join("aicpu/workloads.so")
    }

    pub(crate) fn check_workloads(&self) -> Result<()> {
        read(&self.workloads(), |elf| {
            elf.check_library(&[VERSION_SYMBOL])
        })
        .map(drop)
    }

    /// A built-in workload's kernel, for the chip of that name.
    pub fn kernel(&self, chip: &str, workload: &str, kernel: &str) -> PathBuf {
        self.folder.join(format!("{chip}/{workload}/{kernel}.elf"))
    }

    pub(crate) fn load(&self, chip: &Chip) -> Result<ChipImages> {
        Ok(ChipImages {
            bootstrap: self.library("bootstrap", &[BOOTSTRAP_ENTRY], Stamp::BARE)?,
            runtime: self.library("runtime", &[INIT_ENTRY, RUN_ENTRY], STAMP)?,
            resident: read(&self.folder.join(chip.name).join("resident.elf"), |elf| {
                core_image::check(elf, chip)
            })?
            .0,
        })
    }

    fn library(&self, name: &str, entries: &[&str], wanted: Stamp) -> Result<Arc<[u8]>> {
        let path = self.folder.join(format!("aicpu/{name}.so"));
        let (bytes, found) = read(&path, |elf| {
            elf.check_library(entries).and_then(|()| elf.stamp())
        })?;
        compare(path.display(), found, wanted).map(|()| bytes)
    }
}

fn read<T>(
    path: &Path,
    check: impl FnOnce(&Elf<'_>) -> Result<T, String>,
) -> Result<(Arc<[u8]>, T)> {
    let file = CodeFile::new(path.to_owned(), None);
    let checked = file
        .contents()
        .map_err(|error| error.to_string())
        .and_then(|bytes| {
            let found = Elf::parse(bytes).and_then(|elf| check(&elf));
            Ok((
                bytes.into(),
                found.map_err(|problem| format!("{} {problem}", path.display()))?,
            ))
        });
    checked.map_err(|problem: String| Error::unavailable(format_args!("{problem}; {}", remedy())))
}
