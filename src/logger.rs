//! Sends `log` messages through the host's sink, in the line format of the markers.

use std::io::{self, Write};

use log::LevelFilter;
use simpler_capture::log::{Message, encode_message};
use simpler_host::sink;

use crate::LogLevel;

/// Takes one whole record a write.
struct Sink;

impl Write for Sink {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        // The logger has filtered by level, and messages are never kept from stderr.
        sink::write(LogLevel::Error, record);
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sets the level of markers and messages alike, and has the `log` crate's messages written beside
/// the markers, to stderr and to each session's log. A logger that is installed already stays.
pub fn start_log(level: LogLevel) {
    crate::set_log_level(level);
    let filter = match level {
        LogLevel::Debug => LevelFilter::Debug,
        LogLevel::Info => LevelFilter::Info,
        LogLevel::Error => LevelFilter::Error,
        LogLevel::Null => LevelFilter::Off,
        _ => LevelFilter::Warn,
    };
    _ = env_logger::Builder::new()
        .filter_level(LevelFilter::Debug)
        .target(env_logger::Target::Pipe(Box::new(Sink)))
        .format(|out, record| out.write_all(&encode(record)))
        .try_init();
    log::set_max_level(filter);
}

fn encode(record: &log::Record<'_>) -> Vec<u8> {
    let message = Message {
        level: match record.level() {
            log::Level::Error => LogLevel::Error,
            log::Level::Warn => LogLevel::Warn,
            log::Level::Info => LogLevel::Info,
            log::Level::Debug | log::Level::Trace => LogLevel::Debug,
        },
        function: record.target(),
        file: record
            .file()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or("?"),
        line: record.line().unwrap_or(0),
        text: *record.args(),
    };
    let mut line = Vec::new();
    encode_message(&mut line, sink::prefix(sink::now()), &message);
    line
}
