//! Ends the job when a rank has gone silent. It has a thread of its own, since a call into MPI may
//! wait for that rank for ever.

use std::io::{self, Write};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, ops};

use simpler_host::Result;

use crate::scheduler::TICKS;

#[derive(Debug, Default)]
struct Peer {
    silent_ticks: AtomicU32,
    /// Its host and process, once it has said.
    place: OnceLock<String>,
}

#[derive(Debug)]
pub(super) struct Watch {
    /// By MPI rank.
    peers: Arc<[Peer]>,
    _until_dropped: Sender<()>,
}

impl Watch {
    pub(super) fn start(ranks: ops::Range<usize>, timeout: Duration) -> Result<Self> {
        let peers: Arc<[Peer]> = (0..ranks.end).map(|_| Peer::default()).collect();
        let watched = Arc::clone(&peers);
        let (sender, dropped) = mpsc::channel();
        crate::spawn("simpler-watch", move || {
            while dropped.recv_timeout(timeout / TICKS) == Err(RecvTimeoutError::Timeout) {
                let count = |rank: usize| (watched[rank].silent_ticks.fetch_add(1, Relaxed), rank);
                if let Some((TICKS.., rank)) = ranks.clone().map(count).max() {
                    let place = watched[rank].place.get().map_or("not yet met", |it| it);
                    end_job(format_args!(
                        "MPI rank {rank} ({place}) has been silent for {timeout:?}"
                    ));
                }
            }
        })?;
        Ok(Self {
            peers,
            _until_dropped: sender,
        })
    }

    pub(super) fn hear(&self, rank: usize) {
        self.peers[rank].silent_ticks.store(0, Relaxed);
    }

    pub(super) fn name(&self, rank: usize, place: String) {
        _ = self.peers[rank].place.set(place);
    }
}

/// Exits without finalizing MPI, which has the launcher end the other ranks. If it does not, their
/// own watches do. `MPI_Abort` is not for this thread, since only the first may call MPI.
pub(super) fn end_job(cause: impl fmt::Display) -> ! {
    _ = io::stderr().write_all(format!("error: {cause}, so the job ends\n").as_bytes());
    // SAFETY: it has no preconditions. Exit handlers are skipped, as MPI's may wait.
    unsafe { libc::_exit(1) }
}
