//! Chooses a trace's format and file, and writes it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use simpler_capture::{FilePath, atomic, output};

use super::{Label, Trace, TraceCounts, Window, chrome, layout, perfetto};
use crate::Error;

/// `chrome://tracing` refuses more JSON than this, and Perfetto's page takes minutes over it.
const VIEWABLE_JSON_BYTES: u64 = 256_000_000;
/// A trace that nobody named is JSON up to this size. The margin is for the estimate's error.
const USUAL_JSON_BYTES: u64 = 200_000_000;
const PROTOBUF_EXTENSION: &str = "pftrace";

/// Where a trace goes.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    path: PathBuf,
    /// Whether the user chose `path`. If not, it ends in `.json`, which may become `.pftrace`.
    is_named: bool,
    /// Files that the trace must not replace.
    inputs: Vec<PathBuf>,
}

/// A trace that was written.
pub(crate) struct Saved {
    pub(crate) path: FilePath,
    pub(crate) counts: TraceCounts,
    pub(crate) warnings: Vec<String>,
}

impl Destination {
    /// The file that the user `named`, or else `usual`.
    pub(crate) fn new(
        named: Option<&Path>,
        usual: PathBuf,
        inputs: &[impl AsRef<Path>],
    ) -> Result<Self, Error> {
        match named {
            Some(path) => Self::named(path, inputs),
            None => Ok(Self {
                path: usual,
                is_named: false,
                inputs: inputs.iter().map(|it| it.as_ref().to_owned()).collect(),
            }),
        }
    }

    /// Refuses a path that is one of `inputs`, or another record of a run.
    pub(crate) fn named(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<Self, Error> {
        output::check(path, inputs)?;
        Ok(Self {
            path: path.to_owned(),
            is_named: true,
            inputs: Vec::new(),
        })
    }

    /// The path to write. Someone else's file that has a usual name is set aside.
    fn settle(
        self,
        suits_json: impl FnOnce() -> bool,
        warnings: &mut Vec<String>,
    ) -> Result<FilePath, Error> {
        let mut path = self.path;
        if self.is_named {
            return Ok(path.into());
        }
        if !suits_json() {
            path.set_extension(PROTOBUF_EXTENSION);
        }
        Ok(output::choose(None, path, &self.inputs, warnings)?)
    }
}

/// What a file's name asks for.
#[derive(Clone, Copy)]
struct Format {
    is_protobuf: bool,
    is_gzipped: bool,
}

impl Format {
    fn of(path: &Path) -> Self {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let unzipped = name.strip_suffix(".gz");
        let endings = [".pftrace", ".perfetto-trace"];
        Self {
            is_protobuf: (endings.iter()).any(|it| unzipped.unwrap_or(&name).ends_with(it)),
            is_gzipped: unzipped.is_some(),
        }
    }
}

impl<K: Sync> Trace<K> {
    /// Writes the part in `window`: as Perfetto's protobuf if the name ends in `.pftrace`, else as
    /// Chrome's JSON, and gzipped if `.gz` follows.
    ///
    /// `describe` is given each slice's key and a blank label to fill.
    pub(crate) fn save(
        mut self,
        destination: Destination,
        window: Window,
        describe: impl Fn(&K, &mut Label) + Sync,
    ) -> Result<Saved, Error> {
        self.joined = Default::default();
        let shown = window.cut(&mut self)?;
        let mut warnings = Vec::new();
        let suits_json = || {
            self.longest_extent(&shown) < chrome::EXACT_NANOS
                && chrome::estimate(&self, &shown, &describe) <= USUAL_JSON_BYTES
        };
        let is_named = destination.is_named;
        let path = destination.settle(suits_json, &mut warnings)?;
        let format = Format::of(&path);
        let exact_below = match format.is_protobuf {
            true => perfetto::EXACT_NANOS,
            false => chrome::EXACT_NANOS,
        };
        if !self.move_below(exact_below, &shown) && !format.is_protobuf {
            let warning = "the trace spans over 26 days, so a viewer rounds the later times of \
                           its JSON; give the output a name that ends in .pftrace";
            warnings.push(warning.to_owned());
        }

        let layout = layout::arrange(&mut self, shown);
        let mut counts = TraceCounts::new(&self, &layout);
        let mut spell = |out: &mut dyn Write| {
            if format.is_protobuf {
                // Deflating takes longer than all the rest, and saves little of a capture's folder.
                let deflates = is_named && !format.is_gzipped;
                return perfetto::write(&self, &layout, out, deflates, &describe);
            }
            let mut out = Counted { out, bytes: 0 };
            chrome::write(&self, &layout, &mut out, &describe)?;
            counts.json_bytes = Some(out.bytes);
            Ok(())
        };
        atomic::write(&path, |file| {
            if !format.is_gzipped {
                return spell(file);
            }
            let mut zipped = GzEncoder::new(file, Compression::fast());
            spell(&mut zipped)?;
            zipped.try_finish()
        })?;
        if let Some(bytes) = counts.json_bytes.filter(|&it| it > VIEWABLE_JSON_BYTES) {
            warnings.push(format!(
                "the trace is {} MB of JSON, which a viewer may not open; give the output a name \
                 that ends in .pftrace, or cut it with --from and --to (.gz only saves disk space)",
                bytes / 1_000_000
            ));
        }
        if let count @ 1.. = counts.backward_arrows {
            warnings.push(format!(
                "arrows left out, as they would point back in time: {count}"
            ));
        }
        Ok(Saved {
            path,
            counts,
            warnings,
        })
    }
}

struct Counted<W> {
    out: W,
    bytes: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
