//! Records a worker's runs, and reports on them.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::sync::Mutex;

use simpler::binding::lock;
use simpler::{Language, Session, SessionConfig};

use crate::errors::{call, simpler_result};
use crate::handles::{self, Object};
use crate::pointers::{fresh, path, sized};
use crate::worker::{Opened, simpler_worker};

/// A recording of a worker's runs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct simpler_session {
    /// 0 for none.
    pub id: u64,
}

/// A session's settings.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct simpler_session_config {
    /// The sizeof this struct.
    pub size: usize,
    /// The folder. With NULL, a new one is made under outputs/.
    pub output_prefix: *const c_char,
    /// The number of the first run, which goes in the folder `step<N>`.
    pub first_step: u64,
    /// Whether the capture lies in the folder itself, where each run replaces the one before.
    pub is_single: u8,
}

/// Empty once a thread has begun to finish it.
type Recording = Mutex<Option<Session>>;

impl Object for Recording {
    const NOUN: &str = "session";
}

thread_local! {
    static REPORT: RefCell<CString> = RefCell::default();
}

/// Profiles each run of `worker` from now on, with its spans whatever the log level. A run's own
/// diagnostics are recorded too. A worker has one session at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_session_start(
    worker: simpler_worker,
    config: *const simpler_session_config,
    session: *mut simpler_session,
) -> simpler_result {
    // SAFETY: the header's contract.
    call(|| unsafe {
        let handle = fresh(session, "session")?;
        let given = sized(config, "config")?;
        let opened = handles::get::<Opened>(worker.id)?;
        let mut config = SessionConfig::new("");
        if !given.output_prefix.is_null() {
            config.output_prefix = path(given.output_prefix, "config.output_prefix")?.into();
        }
        config.first_step = (given.is_single == 0).then_some(given.first_step);
        config.language = Language::C;
        let session = Session::with_config(&opened.worker, config)?;
        handle.id = handles::add(Recording::new(Some(session)), worker.id)?;
        Ok(())
    })
}

/// Waits for other threads' runs, writes the log, the trace and the report's page, and frees the
/// session, even on failure. Unless `report` is NULL it gets the report as text, which lasts until
/// this thread's next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_session_finish(
    session: simpler_session,
    report: *mut *const c_char,
) -> simpler_result {
    call(|| {
        // SAFETY: the header's contract.
        let mut report = unsafe { report.as_mut() };
        report.iter_mut().for_each(|text| **text = c"".as_ptr());
        let recording = handles::get::<Recording>(session.id)?;
        // Of two threads, only one gets past this.
        handles::remove::<Recording>(session.id)?;
        let session = lock(&recording).take();
        let Some(recorded) = session.map(Session::finish).transpose()? else {
            return Ok(());
        };
        let warnings = recorded
            .warnings
            .iter()
            .map(|it| format!("Warning: {it}\n"));
        let text = String::from_iter(warnings) + &recorded.to_string();
        let text = CString::new(text.replace('\0', "\\0")).unwrap_or_default();
        // A call from an exit handler comes after the thread's storage has gone.
        _ = REPORT.try_with(|kept| {
            kept.replace(text);
            report
                .iter_mut()
                .for_each(|it| **it = kept.borrow().as_ptr());
        });
        Ok(())
    })
}
