//! Writes a trace to a file, in the format that the file's name asks for.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use simpler_capture::atomic;

use super::layout::{self, Layout};
use super::{Label, Trace, Window, chrome, perfetto};
use crate::Error;

/// `chrome://tracing` refuses more JSON than this, and Perfetto's page takes minutes over it.
const VIEWABLE_JSON_BYTES: u64 = 256_000_000;

/// How much a trace holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TraceCounts {
    /// Rows of slices.
    pub lanes: usize,
    /// Slices.
    pub slices: usize,
    /// The same, by the id of their process.
    pub slices_by_pid: BTreeMap<u32, usize>,
    /// Slices that were left out because they lie outside the [`Window`].
    pub cut_slices: usize,
    /// Arrows.
    pub arrows: usize,
    /// The same, by name.
    pub arrows_by_name: BTreeMap<&'static str, usize>,
    /// Arrows that were left out because they would point back in time.
    pub backward_arrows: usize,
    /// Arrows that were left out because their slices meet in one instant, and are drawn in the
    /// other order. This is no fault in the capture.
    pub tied_arrows: usize,
    /// The size of the JSON before any compression; `None` for protobuf.
    pub json_bytes: Option<u64>,
}

impl TraceCounts {
    fn new<K>(trace: &Trace<K>, layout: &Layout) -> Self {
        let mut counts = Self {
            lanes: layout.lanes.len(),
            slices: layout.order.len(),
            cut_slices: trace.slices.len() - layout.order.len(),
            arrows: trace.arrows.len(),
            backward_arrows: layout.backward_arrows,
            tied_arrows: layout.tied_arrows,
            ..Self::default()
        };
        for &index in &layout.order {
            let pid = layout.lanes[layout.lane_of[index]].pid;
            *counts.slices_by_pid.entry(pid).or_default() += 1;
        }
        for arrow in &trace.arrows {
            *counts.arrows_by_name.entry(arrow.name).or_default() += 1;
        }
        counts
    }

    /// What to tell the user if the trace is too large for a viewer.
    pub(crate) fn size_warning(&self) -> Option<String> {
        let bytes = self.json_bytes.filter(|&it| it > VIEWABLE_JSON_BYTES)?;
        Some(format!(
            "the trace is {} MB of JSON, which a viewer may not open; give the output a name that \
             ends in .pftrace, or cut it with --from and --to (.gz only saves disk space)",
            bytes / 1_000_000
        ))
    }
}

impl<K: Sync> Trace<K> {
    /// Writes the part in `window` to `path`: as Perfetto's protobuf if the name ends in
    /// `.pftrace`, else as Chrome's JSON, and gzipped if `.gz` follows.
    ///
    /// `describe` is given each slice's key and a blank label to fill.
    pub(crate) fn save(
        mut self,
        path: &Path,
        window: Window,
        describe: impl Fn(&K, &mut Label) + Sync,
    ) -> Result<TraceCounts, Error> {
        let shown = window.cut(&mut self)?;
        let layout = layout::arrange(&mut self, shown);
        let mut counts = TraceCounts::new(&self, &layout);

        let name = path.to_string_lossy().to_ascii_lowercase();
        let unzipped = name.strip_suffix(".gz");
        let endings = [".pftrace", ".perfetto-trace"];
        let is_protobuf = (endings.iter()).any(|it| unzipped.unwrap_or(&name).ends_with(it));
        let mut spell = |out: &mut dyn Write| {
            if is_protobuf {
                return perfetto::write(&self, &layout, out, unzipped.is_none(), &describe);
            }
            let mut out = Counted { out, bytes: 0 };
            chrome::write(&self, &layout, &mut out, &describe)?;
            counts.json_bytes = Some(out.bytes);
            Ok(())
        };
        atomic::write(path, |file| {
            if unzipped.is_none() {
                return spell(file);
            }
            let mut zipped = GzEncoder::new(file, Compression::fast());
            spell(&mut zipped)?;
            zipped.try_finish()
        })?;
        Ok(counts)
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
