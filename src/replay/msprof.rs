//! Replays a task on CANN's cycle-level simulator: writes a workspace, and runs its script.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use simpler_abi::protocol::{Call, LocalContext, payload};
use simpler_abi::{BUFFER_ALIGN, MAX_TASK_TENSORS, TensorDescriptor};
use simpler_analysis::core_swimlane::{TraceFile, convert_msprof};
use simpler_capture::tensor_file::Array;
use simpler_capture::{CaptureFile, atomic, ownership};
use zerocopy::{FromZeros, IntoBytes};

use super::request::Request;
use super::summary::Summary;
use super::task::Replay;
use crate::DataType;
use crate::observer::Observer;

/// The files that are the same for every task.
const FIXED: [(&str, &str); 5] = [
    ("collect.sh", include_str!("workspace/collect.sh")),
    ("replay_host.cpp", include_str!("workspace/replay_host.cpp")),
    (
        "replay_kernel.cpp",
        include_str!("workspace/replay_kernel.cpp"),
    ),
    ("simpler/abi.h", include_str!("../../include/simpler/abi.h")),
    (
        "simpler/kernel.h",
        include_str!("../../include/simpler/kernel.h"),
    ),
];
/// The AIC and the two AIVs.
const LANES: usize = 3;
const WORD: usize = size_of::<u64>();
/// Where the parts of `memory.bin` begin. A payload for each lane comes first.
const CONTEXTS: usize = LANES * payload::WORDS * WORD;
const CONTEXT_BYTES: usize = 128;
const DESCRIPTORS: usize = CONTEXTS + LANES * CONTEXT_BYTES;
const BUFFERS: usize = DESCRIPTORS + MAX_TASK_TENSORS * size_of::<TensorDescriptor>();

pub(super) fn require_cann() -> Result<()> {
    const ADVICE: &str = "source CANN's set_env.sh, or use --engine marks";
    let home = env::var_os("ASCEND_HOME_PATH").unwrap_or_default();
    ensure!(!home.is_empty(), "ASCEND_HOME_PATH is not set; {ADVICE}");
    let path = env::var_os("PATH").unwrap_or_default();
    for tool in ["bisheng", "msprof"] {
        let is_there = env::split_paths(&path).any(|folder| folder.join(tool).is_file());
        ensure!(is_there, "{tool} is not on PATH; {ADVICE}");
    }
    Ok(())
}

pub(super) fn replay(
    replay: &Replay,
    request: &Request,
    folder: &Path,
    observer: &mut dyn Observer,
) -> Result<Summary> {
    let workspace = choose_workspace(folder);
    generate(replay, request, &workspace)?;
    step(&workspace, "build", observer)?;
    let mut summary = Summary::default();
    if !request.msprof.only_builds {
        observer.note("running msprof op simulator, which may take minutes");
        step(&workspace, "collect", observer)?;
        let output = folder.join(CaptureFile::Pipes.name());
        summary.report = Some(convert_msprof(
            &workspace.join("trace.json"),
            Some(replay.id),
            TraceFile::Usual(&output),
        )?);
        summary.source = Some("msprof op simulator, for block 0".to_owned());
    }
    summary.workspace = Some(workspace);
    Ok(summary)
}

/// The script replaces and deletes files in its folder, so that must hold nothing of the user's.
fn choose_workspace(folder: &Path) -> PathBuf {
    let mut workspace = folder.join("workspace");
    for number in 2.. {
        if workspace.symlink_metadata().is_err()
            || workspace.is_dir() && ownership::is_ours(&workspace)
        {
            break;
        }
        workspace = folder.join(format!("workspace_{number}"));
    }
    workspace
}

fn generate(replay: &Replay, request: &Request, workspace: &Path) -> Result<()> {
    let headers = workspace.join("simpler");
    fs::create_dir_all(&headers).with_context(|| format!("cannot create {}", headers.display()))?;
    let write =
        |name: &str, bytes: &[u8]| atomic::write(&workspace.join(name), |out| out.write_all(bytes));
    for (name, text) in FIXED {
        write(name, text.as_bytes())?;
    }
    let mut settings = settings(request).to_string();
    for (lane, kernel) in ["AIC", "AIV0", "AIV1"]
        .into_iter()
        .zip(replay.lanes)
        .filter_map(|(lane, kernel)| Some((lane, replay.program.kernel_name(kernel?.into()))))
    {
        let source = simpler_workloads::cce_source(&replay.program.name, &kernel);
        let source = source.with_context(|| format!("{kernel} has no source for the chip"))?;
        write(&format!("{kernel}.cpp"), source.as_bytes())?;
        settings += &format!("flags+=('-D{lane}_SOURCE=\"{kernel}.cpp\"')\n");
    }
    write("settings.sh", settings.as_bytes())?;
    Ok(write("memory.bin", memory(replay)?.bytes())?)
}

/// The shell variables that `collect.sh` reads.
fn settings(request: &Request) -> impl fmt::Display {
    let (soc, flags) = match request.simulator() == crate::Platform::A5Sim {
        true => ("dav_3510", "--cce-aicore-arch=dav-c310 -DSIMPLER_A5"),
        false => ("dav_2201", "--cce-aicore-arch=dav-c220"),
    };
    let debug = if request.msprof.keeps_source_lines {
        " -g"
    } else {
        ""
    };
    let device = request.device;
    let minutes = request.msprof.timeout_minutes;
    fmt::from_fn(move |f| {
        writeln!(f, "soc={soc}\ndevice={device}\nminutes={minutes}")?;
        writeln!(f, "flags=({flags}{debug})")
    })
}

/// All the device memory of the task. Each address in it is an offset, which the host program moves.
fn memory(replay: &Replay) -> Result<Array> {
    let mut views = Vec::new();
    let mut end = BUFFERS as u64;
    for mut view in replay.arguments.iter().filter_map(|argument| argument.view) {
        view.buffer_addr = end.next_multiple_of(BUFFER_ALIGN);
        end = view.buffer_addr + view.buffer_size;
        views.push(view);
    }
    let mut memory = Array::zeros(DataType::Uint8, vec![end as usize])?;
    let bytes = memory.bytes_mut();
    for (tensor, view) in replay.tensors().zip(&views) {
        tensor.fill(&mut bytes[view.buffer_addr as usize..][..tensor.size()]);
    }
    let mut put = |at: usize, value: &[u8]| bytes[at..][..value.len()].copy_from_slice(value);
    put(DESCRIPTORS, views.as_bytes());

    let mut call = Call::new_zeroed();
    let mut context = LocalContext::new_zeroed();
    call.tensors = views.len() as u16;
    context.block_count = replay.blocks.into();
    context.task = replay.id.to_bits();
    for lane in 0..LANES {
        let word = |index: usize| (lane * payload::WORDS + index) * WORD;
        let global = CONTEXTS + lane * CONTEXT_BYTES;
        put(word(0), call.as_bytes());
        for (slot, argument) in replay.arguments.iter().enumerate() {
            let descriptor = DESCRIPTORS + slot * size_of::<TensorDescriptor>();
            let value = argument.view.map_or(argument.bits, |_| descriptor as u64);
            put(word(payload::ARGS + slot), value.as_bytes());
        }
        put(
            word(payload::LOCAL_CONTEXT_ARG),
            word(payload::LOCAL_CONTEXT).as_bytes(),
        );
        put(word(payload::GLOBAL_CONTEXT_ARG), global.as_bytes());
        put(word(payload::LOCAL_CONTEXT), context.as_bytes());
        put(global, u32::from(lane == 2).as_bytes());
    }
    Ok(memory)
}

/// Runs one step of the script. What it prints goes to a log, whose end explains a failure.
fn step(workspace: &Path, name: &str, observer: &mut dyn Observer) -> Result<()> {
    const LINES_SHOWN: usize = 10;
    let script = workspace.join("collect.sh");
    let log = workspace.join(format!("{name}.log"));
    let run = || -> io::Result<_> {
        let out = File::create(&log)?;
        let mut bash = Command::new("bash");
        bash.arg("--").arg(&script).arg(name);
        bash.stdout(out.try_clone()?).stderr(out).status()
    };
    let status = run().with_context(|| format!("cannot run bash {}", script.display()))?;
    ownership::mark(workspace);
    if !status.success() {
        let text = fs::read(&log).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let skipped = text.lines().count().saturating_sub(LINES_SHOWN);
        text.lines()
            .skip(skipped)
            .for_each(|line| observer.remark(name, &line));
    }
    ensure!(
        status.success(),
        "the {name} step failed ({status}); see {}",
        log.display()
    );
    Ok(())
}
