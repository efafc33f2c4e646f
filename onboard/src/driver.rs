//! A thread that makes CANN's calls, for callers who wait only so long.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use simpler_host::{Error, Result};

use crate::calls::Api;

type Job<State> = Box<dyn FnOnce(&mut Option<State>) + Send>;

/// The thread keeps a `State`, which need not be `Send`. It ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Driver<State> {
    pub(crate) api: Api,
    jobs: Sender<Job<State>>,
    patience: Duration,
}

impl<State: 'static> Driver<State> {
    pub(crate) fn start(api: Api, patience: Duration) -> Result<Self> {
        let (jobs, inbox) = mpsc::channel::<Job<State>>();
        let serve = move || {
            let mut state = None;
            inbox.into_iter().for_each(|job| job(&mut state));
        };
        let thread = thread::Builder::new()
            .name("simpler-cann".into())
            .spawn(serve);
        thread.map_err(|cause| Error::device(format_args!("cannot start a thread: {cause}")))?;
        Ok(Self {
            api,
            jobs,
            patience,
        })
    }

    /// Has the thread do `work`. If that hangs, the device is poisoned and takes no more calls.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Api, &mut Option<State>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.call_within(self.patience, work)
    }

    /// As [`call`](Self::call), for work that may take longer or less long than the rest.
    pub(crate) fn call_within<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(&Api, &mut Option<State>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let api = self.api.clone();
        let health = &self.api.health;
        let (answer, answered) = mpsc::channel();
        if !health.is_closed.load(Ordering::Acquire) {
            let _ = self
                .jobs
                .send(Box::new(move |state| _ = answer.send(work(&api, state))));
            if let Ok(result) = answered.recv_timeout(patience) {
                return result;
            }
            let call = self.api.latest_call();
            health.set_poison(&format_args!(
                "{call} did not return in {patience:?}; check the device with `npu-smi info`"
            ));
            health.is_closed.store(true, Ordering::Release);
        }
        Err(Error::device(
            health
                .poison()
                .map_or("the device is closed", String::as_str),
        ))
    }
}
