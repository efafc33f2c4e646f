//! Messages over a socket. Each is two lengths, then JSON, then bytes that need no encoding.

use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, IntoBytes};

use super::serialized::{Outline, Piece};
use crate::findings::Finding;

/// How long an answer is polled for, since waking a process costs tens of microseconds.
const SPIN: Duration = Duration::from_micros(200);
const LENGTHS: usize = size_of::<[usize; 2]>();
/// Room for the descriptors of one message.
type Control = [u64; 4];

/// What a parent asks. Only `Load`, `Unload` and `Work` are answered.
#[derive(Serialize, Deserialize)]
pub(super) enum Request<Work> {
    /// The `log` crate's level, and which standard streams the message's descriptors are.
    Output(usize, Vec<RawFd>),
    /// Code with its id. A file's contents follow.
    Load(u64, Piece),
    Unload(Vec<u64>),
    /// The callable of the work that follows, by the ids of its code.
    Select(Outline<Option<u64>>),
    Work(Work),
}

/// What a child says.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply<Work> {
    /// It has started, or unloaded code; or it has loaded a library at this address.
    Done(Result<usize, String>),
    Log {
        level: usize,
        target: String,
        file: Option<String>,
        line: Option<u32>,
        text: String,
    },
    /// The first of its group, sent at once so that a crash does not lose it.
    Finding(Box<Finding>),
    Work(Work),
}

/// `file` under a number that is no standard stream's, even if one of those is closed.
pub(super) fn above_streams(file: impl AsFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(file, 3)?)
}

/// Sends one message, with at most two descriptors.
pub(super) fn send(
    socket: &UnixStream,
    message: &impl Serialize,
    bytes: &[u8],
    mut files: &[RawFd],
) -> io::Result<()> {
    let mut frame = Vec::with_capacity(512 + bytes.len());
    frame.resize(LENGTHS, 0);
    serde_json::to_writer(&mut frame, message)?;
    let lengths = [frame.len() - LENGTHS, bytes.len()];
    frame[..LENGTHS].copy_from_slice(lengths.as_bytes());
    frame.extend_from_slice(bytes);
    let mut rest = &mut frame[..];
    while !rest.is_empty() {
        let mut part = libc::iovec {
            iov_base: rest.as_mut_ptr().cast(),
            iov_len: rest.len(),
        };
        let mut control = Control::default();
        // SAFETY: the header points to `part` and `control`, which has room for the descriptors.
        let sent = unsafe {
            let mut header = header(&mut part);
            if !files.is_empty() {
                let size = size_of_val(files) as u32;
                header.msg_control = control.as_mut_ptr().cast();
                header.msg_controllen = libc::CMSG_SPACE(size) as _;
                let rights = libc::CMSG_FIRSTHDR(&header);
                (*rights).cmsg_level = libc::SOL_SOCKET;
                (*rights).cmsg_type = libc::SCM_RIGHTS;
                (*rights).cmsg_len = libc::CMSG_LEN(size) as _;
                libc::CMSG_DATA(rights).copy_from(files.as_ptr().cast(), size as usize);
            }
            libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_NOSIGNAL)
        };
        match usize::try_from(sent).map_err(|_| io::Error::last_os_error()) {
            Ok(sent) => {
                rest = &mut rest[sent..];
                files = &[];
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

fn header(part: &mut libc::iovec) -> libc::msghdr {
    // SAFETY: zeros are a header with no parts.
    let mut header: libc::msghdr = unsafe { mem::zeroed() };
    header.msg_iov = part;
    header.msg_iovlen = 1;
    header
}

/// What has arrived on a socket, and has not been taken.
#[derive(Debug, Default)]
pub(super) struct Inbox {
    bytes: Vec<u8>,
    pub(super) files: Vec<OwnedFd>,
}

impl Inbox {
    /// The next message, if one is whole by `deadline`. It is an error once the other side has gone.
    /// This polls for a moment after `asked`, when an answer became due.
    pub(super) fn receive<T: DeserializeOwned>(
        &mut self,
        socket: &UnixStream,
        asked: Instant,
        deadline: Option<Instant>,
    ) -> io::Result<Option<(T, Vec<u8>)>> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(Some(message));
            }
            if self.fill(socket)? {
                continue;
            }
            let now = Instant::now();
            match deadline.map(|it| it.saturating_duration_since(now)) {
                Some(Duration::ZERO) => return Ok(None),
                _ if now - asked < SPIN => thread::yield_now(),
                left => await_input(socket, left),
            }
        }
    }

    fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, Vec<u8>)>> {
        let Ok(([text, bytes], rest)) = <[usize; 2]>::read_from_prefix(&self.bytes) else {
            return Ok(None);
        };
        let Some(whole) = rest.get(..text.saturating_add(bytes)) else {
            return Ok(None);
        };
        let message = (
            serde_json::from_slice(&whole[..text])?,
            whole[text..].to_vec(),
        );
        self.bytes.drain(..LENGTHS + text + bytes);
        Ok(Some(message))
    }

    /// Reads without waiting, and returns whether anything came.
    fn fill(&mut self, socket: &UnixStream) -> io::Result<bool> {
        self.bytes.reserve(16 << 10);
        let room = self.bytes.spare_capacity_mut();
        let mut part = libc::iovec {
            iov_base: room.as_mut_ptr().cast(),
            iov_len: room.len(),
        };
        let mut control = Control::default();
        let mut header = header(&mut part);
        header.msg_control = control.as_mut_ptr().cast();
        header.msg_controllen = size_of_val(&control) as _;
        let flags = libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC;
        // SAFETY: the header points to `part` and `control`.
        let count = unsafe { libc::recvmsg(socket.as_raw_fd(), &mut header, flags) };
        let count = match usize::try_from(count).map_err(|_| io::Error::last_os_error()) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => count,
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(false),
            Err(cause) => return Err(cause),
        };
        // SAFETY: the system has written that many bytes, and opened any descriptors for this process.
        unsafe {
            self.bytes.set_len(self.bytes.len() + count);
            let rights = libc::CMSG_FIRSTHDR(&header);
            if !rights.is_null() && (*rights).cmsg_type == libc::SCM_RIGHTS {
                let size = (*rights).cmsg_len as usize - libc::CMSG_LEN(0) as usize;
                let first = libc::CMSG_DATA(rights).cast::<c_int>();
                let files = (0..size / size_of::<c_int>()).map(|it| first.add(it).read());
                self.files.extend(files.map(|it| OwnedFd::from_raw_fd(it)));
            }
        }
        Ok(true)
    }
}

/// It may return early.
fn await_input(socket: &UnixStream, timeout: Option<Duration>) {
    let mut watched = libc::pollfd {
        fd: socket.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    let timeout = timeout.map(|it| libc::timespec {
        tv_sec: it.as_secs().cast_signed(),
        tv_nsec: it.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: there is one descriptor, and the timeout outlives the call.
    unsafe { libc::ppoll(&mut watched, 1, timeout, ptr::null()) };
}
