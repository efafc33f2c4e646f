//! Runs any analysis on each capture of a folder that holds several chips or steps.

use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use simpler_capture::{CaptureDir, CaptureFile, FindError};

use crate::render::text::Printable;
use crate::{Error, Language};

/// An analysis's result for one capture, or for each chip and step of a run.
///
/// For one capture it prints and serialises as that result does. For several, the text has each
/// result under its part's name, and the JSON is `{"captures": [{"part": "rank0/d0", ...}]}`.
#[derive(Debug)]
pub struct Parts<R> {
    results: Vec<Part<R>>,
    is_single: bool,
    skipped: Vec<Error>,
    failures: Vec<Error>,
}

#[derive(Debug, Serialize)]
struct Part<R> {
    #[serde(skip_serializing_if = "String::is_empty")]
    part: String,
    #[serde(flatten)]
    result: R,
}

/// The folder that `input` stands for and its parts, if it holds several chips or steps.
pub(crate) fn several(input: Option<&Path>) -> Option<(PathBuf, Vec<PathBuf>)> {
    let open = |file| CaptureDir::open(input, file).ok();
    let run = open(CaptureFile::Manifest).or_else(|| open(CaptureFile::Swimlane))?;
    let parts = Vec::from_iter(run.parts().iter().map(|it| it.dir.path().to_owned()));
    (input.is_none_or(Path::is_dir) && !parts.is_empty()).then(|| (run.path().to_owned(), parts))
}

/// `input`, or else the newest run under `outputs/` that has `file`.
pub(crate) fn given_or_newest(input: Option<&Path>, file: CaptureFile) -> Result<PathBuf, Error> {
    match input {
        Some(input) => Ok(input.to_owned()),
        None => Ok(CaptureDir::open(None, file)?.path().to_owned()),
    }
}

impl<R> Parts<R> {
    /// Calls `analyse` with `input`, or with the folder of each part of it.
    ///
    /// A part that lacks the records is skipped, and one with a bad file is among the
    /// [`failures`](Self::failures). It is an error only if no part could be analysed.
    pub fn analyse(
        input: Option<&Path>,
        mut analyse: impl FnMut(Option<&Path>) -> Result<R, Error>,
    ) -> Result<Self, Error> {
        let Some((folder, parts)) = several(input) else {
            return analyse(input).map(Self::single);
        };
        Self::of(&folder, &parts, |part| analyse(Some(part)))
    }

    pub(crate) fn single(result: R) -> Self {
        Self {
            results: vec![Part {
                part: String::new(),
                result,
            }],
            is_single: true,
            skipped: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// Analyses each of `parts`, which lie under `folder` and are at least one.
    pub(crate) fn of(
        folder: &Path,
        parts: &[PathBuf],
        mut analyse: impl FnMut(&Path) -> Result<R, Error>,
    ) -> Result<Self, Error> {
        let mut results = Vec::new();
        let mut lacking = Vec::new();
        let mut failures = Vec::new();
        for path in parts {
            let part = path
                .strip_prefix(folder)
                .unwrap_or(path)
                .display()
                .to_string();
            match analyse(path) {
                Ok(result) => results.push(Part { part, result }),
                Err(
                    error @ (Error::Find(FindError::NotCaptured { .. })
                    | Error::Unrecorded { .. }
                    | Error::Lacks { .. }
                    | Error::EndedEarly { .. }
                    | Error::NotInDump(_)),
                ) => lacking.push(error),
                Err(error) => failures.push(error),
            }
        }
        if results.is_empty() {
            let first = failures.into_iter().chain(lacking).next();
            return Err(first.expect("there is a part, and it has no result"));
        }
        Ok(Self {
            results,
            is_single: false,
            skipped: lacking,
            failures,
        })
    }

    /// Refuses an `option` that names one file, if `input` has several parts that would share it.
    pub fn check_single(input: Option<&Path>, option: &'static str) -> Result<(), Error> {
        match several(input) {
            Some((_, parts)) if parts.len() > 1 => Err(Error::OneFileForSeveral {
                option,
                first: parts[0].clone(),
            }),
            _ => Ok(()),
        }
    }

    /// Each part's name, such as `rank0/d0` or `step5`, and its result. One capture has no name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &R)> {
        self.results.iter().map(|it| (it.part.as_str(), &it.result))
    }

    /// The JSON of several parts, even if there is one.
    pub(crate) fn as_list(&self) -> impl Serialize + '_
    where
        R: Serialize,
    {
        std::collections::BTreeMap::from([("captures", &self.results)])
    }

    /// The result of the only capture, or of the first.
    pub fn first(&self) -> &R {
        &self.results[0].result
    }

    /// Why some parts could not be analysed.
    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// The parts that were skipped, and then each result's own warnings after its part's name.
    pub fn warnings(&self, language: Language, own: impl Fn(&R) -> &[String]) -> Vec<String> {
        let skipped = |error: &Error| format!("skipped: {}", error.spelled(language));
        let mut warnings = Vec::from_iter(self.skipped.iter().map(skipped));
        for (part, result) in self.iter() {
            warnings.extend(own(result).iter().map(|warning| match self.is_single {
                true => warning.clone(),
                false => format!("{part}: {warning}"),
            }));
        }
        warnings
    }

    /// The text, with each result as `show` gives it.
    pub fn text<'a, T: Display>(&'a self, show: impl Fn(&'a R) -> T + 'a) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            for (index, (part, result)) in self.iter().enumerate() {
                if !self.is_single {
                    let gap = if index == 0 { "" } else { "\n" };
                    writeln!(f, "{gap}== {} ==", Printable(part))?;
                }
                write!(f, "{}", show(result))?;
            }
            Ok(())
        })
    }
}

impl<R: Display> Display for Parts<R> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.text(|result| result).fmt(f)
    }
}

impl<R: Serialize> Serialize for Parts<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.is_single {
            true => self.first().serialize(serializer),
            false => self.as_list().serialize(serializer),
        }
    }
}
