//! Why an analysis could not be done.

use std::path::PathBuf;

use simpler_capture::atomic::WriteError;
use simpler_capture::{FindError, OutputError, ReadError};

use crate::{Language, Setting};

/// Why an analysis could not be done. The message is complete without a source chain.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input is unreadable or malformed.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// An output could not be written.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// A tensor file could not be written.
    #[error(transparent)]
    TensorFile(#[from] simpler_capture::tensor_file::Error),
    /// A dump holds nothing of what was asked for; the text says what it does hold.
    #[error("{0}")]
    NotInDump(String),
    /// A folder does not give the file that the analysis needs.
    #[error(transparent)]
    Find(#[from] FindError),
    /// The run did not record what the analysis needs.
    #[error("{}", self.spelled(Language::CommandLine))]
    Unrecorded {
        /// What is lacking, and from where.
        problem: String,
        /// What records it.
        setting: Setting,
    },
    /// An output would destroy something.
    #[error(transparent)]
    Output(OutputError),
    /// A folder holds nothing that a report could read.
    #[error("{}", self.spelled(Language::CommandLine))]
    NothingCaptured {
        /// The folder.
        folder: PathBuf,
        /// Why its capture is not whole, if it says.
        marks: Vec<String>,
    },
    /// An option names one file, and the input has several chips or steps.
    #[error("{option} names one file, and the folder holds several captures; leave it out, or name one of them, such as {}", first.display())]
    OneFileForSeveral {
        /// The option.
        option: &'static str,
        /// The first capture.
        first: PathBuf,
    },
    /// An option is for one capture and the input has several, or the reverse.
    #[error("{0}")]
    UnsuitableOption(&'static str),
    /// Files cannot be put on one timeline. The text names them and says why.
    #[error("{0}")]
    Unjoinable(String),
    /// Every marker in a log is of a version that is not known.
    #[error("{}:{line}: the [STRACE] version is not 1, the only one supported", path.display())]
    UnknownLogVersion {
        /// The log.
        path: PathBuf,
        /// The first such marker's line.
        line: u64,
    },
    /// The window holds no slice. The text is the trace's length.
    #[error("no slice lies between --from and --to; the trace runs from 0 to {0}")]
    EmptyWindow(String),
    /// A swimlane lacks the records that the analysis is of.
    #[error("{} has no {what}", path.display())]
    Lacks {
        /// The swimlane.
        path: PathBuf,
        /// What it lacks.
        what: &'static str,
    },
    /// A run failed or was interrupted before it had anything to analyse.
    #[error("{} has no times, as its run did not reach its end: {failure}", path.display())]
    EndedEarly {
        /// The capture.
        path: PathBuf,
        /// What went wrong.
        failure: String,
    },
    /// A change cannot be made to this run; the text says why.
    #[error("{0}")]
    BadChange(String),
    /// The graph cannot be that of one run.
    #[error("{}: the edges {tasks} form a cycle; is it edited, or are two runs mixed?", path.display())]
    Cycle {
        /// The graph.
        path: PathBuf,
        /// The first tasks of the cycle.
        tasks: String,
    },
    /// A limit of a comparison is negative, infinite or not a number.
    #[error("{name} is {value}, and must be a percentage from 0 up, such as 10 or 2.5")]
    BadLimit {
        /// Which limit.
        name: &'static str,
        /// What was given.
        value: f64,
    },
    /// No invocation of a log is among those asked for.
    #[error("{} has no invocation {asked}; as PID:INV, it has {held}", path.display())]
    NoInvocation {
        /// The log.
        path: PathBuf,
        /// What was asked for.
        asked: String,
        /// Its first and last invocations.
        held: String,
    },
    /// Two inputs have no figure to compare.
    #[error(
        "{} and {} have no figure in common; compare a log with a log, or a capture with a capture",
        .0[0].display(), .0[1].display()
    )]
    NothingInCommon([PathBuf; 2]),
    /// A graph in which hazards cannot be told.
    #[error("{} cannot be judged: {cause}", path.display())]
    CannotJudge {
        /// The graph.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
}

impl From<OutputError> for Error {
    fn from(error: OutputError) -> Self {
        match error {
            OutputError::Write(error) => Self::Write(error),
            other => Self::Output(other),
        }
    }
}

impl Error {
    pub(crate) fn unrecorded(problem: impl Into<String>, setting: Setting) -> Self {
        let problem = problem.into();
        Self::Unrecorded { problem, setting }
    }

    /// The message, with the settings that it names spelled for the caller.
    pub fn spelled(&self, language: Language) -> String {
        match self {
            Self::Unrecorded { problem, setting } => {
                format!("{problem}; run with {}", language.spell(*setting))
            }
            Self::Find(FindError::NotCaptured {
                folder,
                file,
                failure: None,
            }) => format!(
                "{} holds no {}; a run with {} writes one",
                folder.display(),
                file.name(),
                language.recording(*file)
            ),
            Self::NothingCaptured { folder, marks } => {
                let advice = format!(
                    "a run with {} writes them",
                    language.spell(Setting::Profile)
                );
                let why = marks.first().unwrap_or(&advice);
                format!("{} holds no records and no log; {why}", folder.display())
            }
            _ => self.to_string(),
        }
    }
}
