//! `include/simpler/abi.h`: the layouts and constants that C and C++ on the device need.

use core::fmt::{self, Write};
use core::mem::offset_of;

use crate::pmu::{Counts, Pipe};
use crate::protocol::{self, Call, Dispatch, Handshake, LocalContext, Stamps, payload};
use crate::{
    Chip, CoreId, CoreKind, DataType, Fnv, LINE, Layout, RunDescription, TensorDescriptor, Word,
};

/// A C declaration, and the offset that it must have.
type Field = (&'static str, usize);

const CALL: usize = payload::CALL * 8;
const COUNTS: usize = (payload::COUNTS - payload::GLOBAL_CONTEXT) * 8;
const STAMPS: usize = payload::STAMPS * 8;

/// Each struct, with its size and the fields that C++ may use. The rest becomes padding.
const STRUCTS: [(&str, usize, &[Field]); 6] = [
    (
        "block",
        size_of::<LocalContext>(),
        &[
            ("int32_t index", offset_of!(LocalContext, block_index)),
            ("int32_t count", offset_of!(LocalContext, block_count)),
            ("uint64_t task", offset_of!(LocalContext, task)),
        ],
    ),
    (
        "context",
        2 * LINE * 8,
        &[
            ("int32_t lane", 0),
            (
                "uint64_t window",
                (payload::WINDOW - payload::GLOBAL_CONTEXT) * 8,
            ),
            (
                "uint32_t counters[10]",
                COUNTS + offset_of!(Counts, counters),
            ),
            ("uint32_t total[2]", COUNTS + offset_of!(Counts, total)),
        ],
    ),
    (
        "run",
        size_of::<RunDescription>(),
        &[("uint64_t sync_base", offset_of!(RunDescription, sync_base))],
    ),
    (
        "handshake",
        LINE * 8,
        &[
            ("uint32_t done", offset_of!(Handshake, done)),
            ("uint64_t payloads", offset_of!(Handshake, payloads)),
            ("uint32_t kind", offset_of!(Handshake, kind)),
            ("uint32_t physical_id", offset_of!(Handshake, physical_id)),
        ],
    ),
    (
        "payload",
        payload::WORDS * 8,
        &[
            ("uint64_t code", CALL + offset_of!(Call, code)),
            ("uint16_t tensors", CALL + offset_of!(Call, tensors)),
            ("uint8_t timed", CALL + offset_of!(Call, timed)),
            ("uint8_t counted", CALL + offset_of!(Call, counted)),
            ("uint64_t receive", STAMPS + offset_of!(Stamps, receive)),
            ("uint64_t start", STAMPS + offset_of!(Stamps, start)),
            ("uint64_t end", STAMPS + offset_of!(Stamps, end)),
            ("int64_t args[50]", payload::ARGS * 8),
        ],
    ),
    (
        "tensor",
        size_of::<TensorDescriptor>(),
        &[
            (
                "uint64_t buffer_addr",
                offset_of!(TensorDescriptor, buffer_addr),
            ),
            (
                "uint64_t buffer_size",
                offset_of!(TensorDescriptor, buffer_size),
            ),
            ("uint64_t creator", offset_of!(TensorDescriptor, creator)),
            (
                "uint64_t start_offset",
                offset_of!(TensorDescriptor, start_offset),
            ),
            ("uint32_t rank", offset_of!(TensorDescriptor, rank)),
            ("uint8_t data_type", offset_of!(TensorDescriptor, data_type)),
            (
                "uint8_t manual_dep",
                offset_of!(TensorDescriptor, manual_dep),
            ),
            (
                "uint8_t is_contiguous",
                offset_of!(TensorDescriptor, is_contiguous),
            ),
            ("uint32_t shape[5]", offset_of!(TensorDescriptor, shape)),
            ("uint64_t extent", offset_of!(TensorDescriptor, extent)),
            ("uint32_t strides[5]", offset_of!(TensorDescriptor, strides)),
        ],
    ),
];

fn constants() -> [(&'static str, u64); 15] {
    [
        ("COMMAND_CLOSED", protocol::CLOSED.into()),
        ("COMMAND_IDLE", protocol::IDLE.into()),
        ("COMMAND_EXIT", protocol::EXIT.into()),
        ("COND_IDLE", protocol::COND_IDLE.into()),
        ("COND_EXITED", protocol::COND_EXITED.into()),
        ("COND_FIN", Dispatch(0).fin().into()),
        ("KIND_AIC", CoreKind::Aic as u64),
        ("KIND_AIV", CoreKind::Aiv as u64),
        (
            "HANDSHAKES_OFFSET",
            Word::bytes(Layout::handshake(CoreId(0))),
        ),
        ("RELEASED_OFFSET", Layout::RELEASED.bytes()),
        (
            "BLOCK_ARG",
            (payload::LOCAL_CONTEXT_ARG - payload::ARGS) as u64,
        ),
        (
            "CONTEXT_ARG",
            (payload::GLOBAL_CONTEXT_ARG - payload::ARGS) as u64,
        ),
        ("PHYSICAL_ID_MASK", 0xFFF),
        ("A2A3_COUNTER_HZ", Chip::A2A3.counter_hz),
        ("A5_COUNTER_HZ", Chip::A5.counter_hz),
    ]
}

/// The name and the size in bytes of what a field declares.
fn name_and_size(declaration: &str) -> (&str, usize) {
    let number = |text: &str| text.trim_matches(|c: char| !c.is_ascii_digit()).parse();
    let (kind, name) = declaration.split_once(' ').unwrap_or_default();
    let (name, count) = name.split_once('[').unwrap_or((name, "1"));
    (
        name,
        number(kind).unwrap_or(0) / 8 * number(count).unwrap_or(0),
    )
}

fn write_struct(f: &mut impl Write, name: &str, size: usize, fields: &[Field]) -> fmt::Result {
    writeln!(
        f,
        "\ntypedef struct __attribute__((may_alias)) simpler_{name} {{"
    )?;
    let mut end = 0;
    for &(declaration, offset) in fields.iter().chain(&[("", size)]) {
        if offset > end {
            writeln!(f, "    uint8_t private_{end}[{}];", offset - end)?;
        }
        if offset < size {
            writeln!(f, "    {declaration};")?;
        }
        end = offset + name_and_size(declaration).1;
    }
    writeln!(
        f,
        "}} simpler_{name};\nSIMPLER_CHECK(sizeof(simpler_{name}) == {size});"
    )
}

fn write_codes(f: &mut impl Write) -> fmt::Result {
    writeln!(f, "\ntypedef enum simpler_data_type {{")?;
    for data_type in (0..).map_while(DataType::from_code) {
        writeln!(f, "    SIMPLER_{} = {},", data_type.name(), data_type as u8)?;
    }
    writeln!(f, "}} simpler_data_type;\n\n// Each type's name and size.")?;
    write!(f, "#define SIMPLER_DATA_TYPES(each)")?;
    for data_type in (0..).map_while(DataType::from_code) {
        write!(
            f,
            " \\\n    each({}, {})",
            data_type.name(),
            data_type.size()
        )?;
    }
    writeln!(f, "\n\ntypedef enum simpler_pipe {{")?;
    let names = ["MTE1", "MTE2", "MTE3", "CUBE", "FIXP", "VECTOR", "SCALAR"];
    for (name, pipe) in names.into_iter().zip(Pipe::ALL) {
        writeln!(f, "    SIMPLER_PIPE_{name} = {},", pipe as u8)?;
    }
    writeln!(f, "}} simpler_pipe;")
}

fn write_body(f: &mut impl Write) -> fmt::Result {
    for (name, value) in constants() {
        writeln!(f, "#define SIMPLER_{name} {value:#X}u")?;
    }
    // A core reaches its PMU registers by short offsets from the first.
    let pmu = Chip::A5.pmu;
    let base = Chip::A5.pmu.controls[0].0;
    write!(
        f,
        "#define SIMPLER_A5_PMU_BASE {base:#X}u\n#define SIMPLER_A5_PMU_READS(read)"
    )?;
    for (index, at) in pmu.counters.iter().enumerate() {
        write!(f, " \\\n    read(counters[{index}], {:#X})", at - base)?;
    }
    let total = pmu.total - base;
    writeln!(
        f,
        " \\\n    read(total[0], {total:#X}) read(total[1], {:#X})",
        total + 4
    )?;
    write_codes(f)?;
    STRUCTS
        .into_iter()
        .try_for_each(|(name, size, fields)| write_struct(f, name, size, fields))
}

/// A hash of the header. It is part of the core image's entry names, so a stale image shows.
pub fn stamp() -> u64 {
    let mut hash = Fnv::EMPTY;
    // Hashing cannot fail.
    let _ = write_body(&mut hash);
    hash.0
}

/// The name of the entry for cores of `kind`, in the core image of `chip`. CANN reads the tiling
/// key, 0, and the kind from its end.
pub fn entry_name(chip: &Chip, kind: CoreKind) -> impl fmt::Display {
    let chip = chip.name;
    let kind = ["aic", "aiv"][kind as usize];
    fmt::from_fn(move |f| write!(f, "simpler_{chip}_h{:016x}_0_mix_{kind}", stamp()))
}

/// The text of the header.
pub fn text() -> impl fmt::Display {
    fmt::from_fn(|f| {
        writeln!(
            f,
            "// The layouts and constants that C and C++ on the device share with the rest of simpler.\n\
             // Generated: cargo run -p simpler-abi --example header > include/simpler/abi.h\n\
             #pragma once\n\n#include <stdint.h>\n\n\
             #ifdef __cplusplus\n#define SIMPLER_CHECK(fact) static_assert(fact, #fact)\n\
             #else\n#define SIMPLER_CHECK(fact) _Static_assert(fact, #fact)\n#endif\n"
        )?;
        writeln!(f, "#define SIMPLER_STAMP h{:016x}", stamp())?;
        write_body(f)
    })
}
