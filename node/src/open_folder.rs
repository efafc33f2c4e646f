//! A folder that a worker records into. It is marked unfinished while anything is on its way there.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use simpler_capture::{CaptureDir, Claim, Parts, PartsRecording, Place};
use simpler_host::{Error, Result, lock};

#[derive(Debug)]
pub(crate) struct OpenFolder(Mutex<State>);

#[derive(Debug)]
struct State {
    recording: PartsRecording,
    /// How many captures each child has there, by rank.
    captures: HashMap<usize, u64>,
    /// How many [`Writer`]s have it.
    writers: usize,
    is_marked: bool,
}

impl OpenFolder {
    /// Clears the folder at `absolute` of any earlier run. `given` is how the user named it.
    pub(crate) fn begin(given: &Path, absolute: &Path) -> Result<(Arc<Self>, Claim)> {
        if absolute.to_str().is_none() {
            let cause = io::Error::other("its path is not UTF-8");
            return Err(Error::write(given, cause));
        }
        CaptureDir::at(given).create()?;
        let (recording, claim) = CaptureDir::at(absolute).begin_parts(Parts::Chips)?;
        let state = State {
            recording,
            captures: HashMap::new(),
            writers: 0,
            is_marked: true,
        };
        Ok((Arc::new(Self(Mutex::new(state))), claim))
    }

    /// Whether no other run has taken the folder over since.
    pub(crate) fn is_current(&self) -> bool {
        lock(&self.0).recording.is_current()
    }

    /// The index of a child's latest capture, after adding one if `is_new`.
    pub(crate) fn count(&self, child: usize, is_new: bool) -> u64 {
        let mut state = lock(&self.0);
        let count = state.captures.entry(child).or_default();
        *count += u64::from(is_new);
        count.saturating_sub(1)
    }

    /// How many captures all children have.
    pub(crate) fn captures(&self) -> u64 {
        lock(&self.0).captures.values().sum()
    }
}

impl State {
    fn commit(&mut self) {
        self.is_marked = false;
        if let Err(cause) = self.recording.commit() {
            log::warn!("the capture stays marked unfinished: {cause}");
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // It has had only the log.
        if self.is_marked && self.writers == 0 {
            self.commit();
        }
    }
}

/// The folders that one run or session keeps marked until it ends.
#[derive(Debug, Default)]
pub(crate) struct Writer {
    /// Each with the parts that it has asked for there.
    folders: Mutex<Vec<(Arc<OpenFolder>, Vec<Place>)>>,
    /// Whether it repeats a run for the counters. That run's captures stand if this one fails.
    pub(crate) only_adds_counters: AtomicBool,
}

impl Writer {
    pub(crate) fn add(&self, folder: &Arc<OpenFolder>, part: Option<Place>) -> Result<()> {
        let mut folders = lock(&self.folders);
        if let Some((_, parts)) = folders.iter_mut().find(|it| Arc::ptr_eq(&it.0, folder)) {
            parts.extend(part);
        } else {
            let mut state = lock(&folder.0);
            if !state.is_marked {
                state.recording.resume()?;
                state.is_marked = true;
            }
            state.writers += 1;
            folders.push((Arc::clone(folder), Vec::from_iter(part)));
        }
        Ok(())
    }

    /// Notes that nothing more is coming, perhaps because of `error`.
    pub(crate) fn end(&self, error: Option<&Error>) {
        let error = error.filter(|_| !self.only_adds_counters.load(Relaxed));
        for (folder, parts) in lock(&self.folders).drain(..) {
            let mut state = lock(&folder.0);
            if let Some(error) = error {
                state.recording.fail(error.brief(), &parts);
            }
            state.writers -= 1;
            if state.writers == 0 {
                state.commit();
            }
        }
    }
}
