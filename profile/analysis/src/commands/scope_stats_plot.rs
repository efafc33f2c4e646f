//! Charts how near a run came to the limits of its rings, and says how small they could be.

use std::fs;
use std::io::Write;
use std::path::Path;

use simpler_capture::atomic::{self, WriteError};
use simpler_capture::{CaptureDir, CaptureFile, folder_of, output, scope_stats};

use super::parts;
pub use crate::passes::scope_stats_plot::{
    OpenScope, Peak, Report, Resource, Settings, Site, Sizes, Usage,
};
use crate::passes::scope_stats_plot::{Scopes, Tally};
use crate::{Error, Language, Parts};

/// What to read and write.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// A `scope_stats.jsonl`, its folder, its capture's, or that of several chips or steps. The
    /// default is the newest under `outputs/`.
    pub input: Option<&'a Path>,
    /// The folder for `scope_stats.html`, in which each chip or step gets its own. The default is
    /// beside the input.
    pub out_dir: Option<&'a Path>,
    /// How the page spells ring sizes.
    pub language: Language,
}

/// Reads each capture's scope statistics, and writes its page.
pub fn plot(options: Options<'_>) -> Result<Parts<Report>, Error> {
    let input = parts::given_or_newest(options.input, CaptureFile::ScopeStats)?;
    let whole = parts::several(Some(&input));
    Parts::analyse(Some(&input), |input| {
        let dir = CaptureDir::open(input, CaptureFile::ScopeStats)?;
        let out_dir = options.out_dir.map(|out_dir| {
            let part = whole
                .as_ref()
                .and_then(|(whole, _)| dir.path().strip_prefix(whole).ok());
            part.map_or(out_dir.to_owned(), |part| out_dir.join(part))
        });
        let mut scopes = Scopes::read(&dir, out_dir.as_deref())?;

        let report = &mut scopes.report;
        let usual = report.page.to_path_buf();
        report.page = output::choose(None, usual, &[&report.input], &mut report.warnings)?;
        let folder = folder_of(&report.page);
        fs::create_dir_all(folder).map_err(|cause| WriteError::new(folder, cause))?;
        let page = scopes.page(options.language);
        atomic::write(&scopes.report.page, |out| out.write_all(page.as_bytes()))?;
        Ok(scopes.report)
    })
}

impl Scopes {
    /// Reads a capture's records, and writes nothing.
    pub(crate) fn read(dir: &CaptureDir, out_dir: Option<&Path>) -> Result<Self, Error> {
        let input = dir.require(CaptureFile::ScopeStats)?;
        let mut tally = Tally::new(dir.provenance());
        let reading = scope_stats::read(&input, |header, record| tally.add(header, record))?;
        let is_serial = dir.manifest().is_some_and(|it| it.serial_orchestration);
        let mut scopes = Self::new(tally, &reading, is_serial);

        let report = &mut scopes.report;
        let folder = out_dir.unwrap_or(folder_of(&input));
        report.page = folder.join(CaptureFile::ScopePage.file_name()).into();
        report.input = input;
        (report.warnings).splice(0..0, dir.warnings(CaptureFile::ScopeStats));
        let flags = report.sizes_in(Language::CommandLine);
        if let Some((settings, flags)) = report.settings.as_mut().zip(flags) {
            settings.flags = flags;
        }
        Ok(scopes)
    }
}
