//! `include/simpler/table.h` and `tiles.h` against the Rust types.

use std::fs;
use std::mem::offset_of;

use simpler_abi::table::{CoreTable, Source, Table, TaskCall, TaskTensor, VERSION};
use simpler_abi::{
    Access, Comparison, MAX_RANK, MAX_TASK_SCALARS, MAX_TASK_TENSORS, Scalar, Status, TaskForm,
};
use simpler_tile::wire::{self, Kind, Message};
use simpler_tile::{Buffer, Fifo, Global, GlobalLayout, Operand, Tile};

/// C expressions for the size of a struct and the offsets of its fields, with their values in Rust.
macro_rules! layout {
    ($c:literal = $rust:ty: $($($field:ident).+),+) => {
        vec![
            (format!("sizeof(simpler_{})", $c), size_of::<$rust>()),
            $((
                format!("offsetof(simpler_{}, {})", $c, [$(stringify!($field)),+].last().unwrap()),
                offset_of!($rust, $($field).+),
            )),+
        ]
    };
}

#[test]
fn the_c_tables_are_the_rust_ones() {
    let numbers = [
        ("VERSION", VERSION as usize),
        ("MAX_RANK", MAX_RANK),
        ("MAX_TASK_TENSORS", MAX_TASK_TENSORS),
        ("MAX_TASK_SCALARS", MAX_TASK_SCALARS),
        ("TASK_LABEL_BYTES", size_of::<simpler_abi::TaskLabel>()),
        ("NO_KERNEL", TaskForm::UNUSED.into()),
        ("STATUS_INVALID_ARGS", Status::InvalidArgs as usize),
        ("STATUS_FATAL", Status::ExplicitOrchFatal as usize),
        ("LOG_ERROR", log::Level::Error as usize),
        ("LOG_DEBUG", log::Level::Debug as usize),
        ("ACCESS_INPUT", Access::Input as usize),
        ("ACCESS_OUTPUT", Access::Output as usize),
        ("ACCESS_INOUT", Access::InOut as usize),
        ("ACCESS_OUTPUT_EXISTING", Access::OutputExisting as usize),
        ("ACCESS_NO_DEP", Access::NoDep as usize),
        ("EQ", Comparison::Eq as usize),
        ("NE", Comparison::Ne as usize),
        ("GT", Comparison::Gt as usize),
        ("LT", Comparison::Lt as usize),
        ("GE", Comparison::Ge as usize),
        ("LE", Comparison::Le as usize),
        ("ALL_PIPES", wire::ALL_PIPES as usize),
        ("OTHER_BUFFER", Buffer::Other as usize),
        ("LAYOUT_OTHER", GlobalLayout::Other as usize),
        ("EVENT_IN_LIBRARY", Kind::InLibrary as usize),
        ("SCALING", Buffer::Scaling as usize),
        ("INDEX_WRAP", simpler_tile::OutOfRange::Wrap as usize),
        ("PACKED_TYPE", simpler_tile::Element::PACKED.into()),
    ];
    let facts = [
        numbers
            .map(|(name, value)| (format!("SIMPLER_{name}"), value))
            .to_vec(),
        layout!("source" = Source: file, line),
        layout!("scalar" = Scalar: bits, data_type),
        layout!("task_tensor" = TaskTensor: tensor, access, is_filled, first_value),
        layout!("task_call" = TaskCall: size, form.kernels, form.blocks, options.sync_start,
            options.early_resolve, options.timing_slot, options.comparison, element, target, marks,
            tensors, scalars, after, source, label),
        layout!("table" = Table: size, version, runtime, clusters, tensors, scalars, submit,
            begin_scope, end_scope, read, write, fail, describe, view, slice, permute, reshape, keep,
            pause, log, log_level, make_task_label, label_tensor),
        layout!("core_table" = CoreTable: size, version, core, tensors, scalars, lane, fail, enter,
            leave, barrier, declare_cost, shared, report, is_a5, watch),
        layout!("tile" = Tile: address, offset, pad, buffer_bytes, rows, cols, valid_rows, valid_cols,
            box_rows, box_cols, element, buffer, is_row_major, is_box_row_major, is_padded),
        layout!("global" = Global: address, shape, strides, element, layout),
        layout!("number" = simpler_tile::Scalar: bits, element),
        layout!("fifo" = Fifo: address, slot_bytes, slots, id, has_unit_flag),
        layout!("settings" = simpler_tile::Settings: rounding, is_atomic_add, is_split, needs_library,
            is_early_version, has_assertions, is_automatic, has_unit_flag, is_by_row, out_of_range),
        layout!("event" = Message: site, name, operands, name_len, operand_count, from, to, id, kind,
            settings, is_nested),
        vec![("sizeof(simpler_operand)".to_owned(), size_of::<Operand>())],
    ];
    let checks = facts.concat().into_iter();
    let checks: String = checks
        .map(|(c, rust)| format!("SIMPLER_CHECK({c} == {rust});\n"))
        .collect();
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("checks.c");
    let headers = "#include <simpler/tiles.h>\n#include <simpler/orchestration.h>\n";
    fs::write(&source, headers.to_owned() + &checks).unwrap();
    super::compile(
        &source,
        &source.with_extension("so"),
        &["-std=c11", "-pedantic", "-fsyntax-only"],
    );
}
