//! Dense arrays of `f32`, and the way between those and views.

use simpler_abi::DataType;
use zerocopy::IntoBytes;

use super::copy::copy;
use super::cpu::Cpu;
use super::numbers::{narrow, widen};
use super::view::View;

/// Memory that grows to the most that was asked of it.
#[derive(Debug, Default)]
pub(super) struct Array(Vec<f32>);

impl Array {
    /// `len` values of no meaning, at the start of a cache line.
    pub(super) fn take(&mut self, len: usize) -> &mut [f32] {
        const LINE: usize = 64;
        if self.0.len() < len + LINE {
            self.0 = vec![0.0; len + LINE];
        }
        let skipped = self.0.as_ptr().addr().wrapping_neg() % LINE / size_of::<f32>();
        &mut self.0[skipped..][..len]
    }

    /// Copies `view` to `values` as [`View::grouped`] lays it out, by way of this array.
    pub(super) fn read_grouped(
        &mut self,
        cpu: impl Cpu,
        view: &View<'_>,
        period: usize,
        values: &mut [f32],
    ) {
        let data_type = view.data_type();
        let gather = |bytes: &mut [u8]| {
            copy(
                cpu,
                &View::grouped(bytes, data_type, view.shape(), period),
                view,
            );
        };
        if data_type == DataType::Float32 {
            return gather(values.as_mut_bytes());
        }
        let bytes = self.take(values.len()).as_mut_bytes();
        gather(bytes);
        convert_from(cpu, data_type, bytes, values);
    }

    /// Copies `view` to `values`, row by row.
    pub(super) fn read(&mut self, cpu: impl Cpu, view: &View<'_>, values: &mut [f32]) {
        self.read_grouped(cpu, view, view.shape().1, values);
    }

    /// The reverse of [`read`](Self::read).
    pub(super) fn write(&mut self, cpu: impl Cpu, view: &View<'_>, values: &mut [f32]) {
        let bytes = match view.data_type() {
            DataType::Float32 => values.as_mut_bytes(),
            data_type => self.narrowed(cpu, data_type, values),
        };
        let shape = view.shape();
        copy(
            cpu,
            view,
            &View::grouped(bytes, view.data_type(), shape, shape.1),
        );
    }

    /// Rounds each of `values` to `data_type`.
    pub(super) fn round(&mut self, cpu: impl Cpu, data_type: DataType, values: &mut [f32]) {
        convert_from(
            cpu,
            data_type,
            self.narrowed(cpu, data_type, values),
            values,
        );
    }

    fn narrowed(&mut self, cpu: impl Cpu, data_type: DataType, values: &[f32]) -> &mut [u8] {
        let bytes = self.take(values.len()).as_mut_bytes();
        cpu.run(
            #[inline(always)]
            || narrow(data_type, values, bytes),
        );
        bytes
    }
}

fn convert_from(cpu: impl Cpu, data_type: DataType, bytes: &[u8], values: &mut [f32]) {
    cpu.run(
        #[inline(always)]
        || widen(data_type, bytes, values),
    );
}

/// The memory that an instruction is computed in.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    pub(super) first: Array,
    pub(super) second: Array,
    /// For elements of other types than `f32`.
    pub(super) staging: Array,
}
