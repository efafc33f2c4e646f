//! The bytes that a task was given, and how an access can miss them.

use std::ops::Range;

use simpler_abi::{Access, MAX_RANK, TensorDescriptor};
use simpler_host::findings::Element;

/// `count` copies, `stride` bytes apart, of something that reaches `inner` bytes.
#[derive(Clone, Copy, Debug, Default)]
struct Axis {
    stride: u64,
    count: u64,
    inner: u64,
}

/// One tensor of a task, or a buffer that it was lent in another way.
#[derive(Clone, Debug)]
pub(super) struct View {
    /// Its place in `args`.
    argument: usize,
    descriptor: TensorDescriptor,
    /// From its first byte to its last.
    pub(super) hull: Range<u64>,
    pub(super) buffer: Range<u64>,
    pub(super) is_writable: bool,
    /// The bytes of each contiguous run, and how those repeat, the innermost first.
    run: u64,
    axes: [Axis; MAX_RANK],
    rank: usize,
}

impl View {
    pub(super) fn new(argument: usize, descriptor: TensorDescriptor) -> Self {
        let size = descriptor.element().size() as u64;
        let start = descriptor.first_element().0;
        let mut view = Self {
            argument,
            descriptor,
            hull: start..start + descriptor.extent * size,
            buffer: descriptor.buffer_addr..descriptor.buffer_addr + descriptor.buffer_size,
            is_writable: descriptor.access != Access::Input as u8 && descriptor.is_read_only == 0,
            run: size,
            axes: Default::default(),
            rank: 0,
        };
        let mut axes = [(0, 1); MAX_RANK];
        let given = descriptor.steps().iter().zip(descriptor.lengths());
        for (axis, (&step, &length)) in axes.iter_mut().zip(given) {
            *axis = (u64::from(step) * size, u64::from(length));
        }
        axes.sort_unstable();
        let mut inner = size;
        for (stride, count) in axes.into_iter().filter(|it| it.1 > 1) {
            if view.rank == 0 && stride <= view.run {
                view.run += (count - 1) * stride;
            } else {
                view.axes[view.rank] = Axis {
                    stride,
                    count,
                    inner,
                };
                view.rank += 1;
            }
            inner += (count - 1) * stride;
        }
        view
    }

    pub(super) fn is_dense(&self) -> bool {
        self.rank == 0
    }

    /// Whether nothing can write its bytes during the run.
    pub(super) fn is_constant(&self) -> bool {
        self.descriptor.is_constant != 0
    }

    /// Whether it is a run's argument that may have bytes which nothing has written.
    pub(super) fn is_blank(&self) -> bool {
        self.descriptor.is_blank != 0
    }

    /// Where its run of bytes that has `address` ends.
    #[inline]
    fn reach(&self, address: u64) -> Option<u64> {
        let offset = (self.hull.contains(&address)).then(|| address - self.hull.start)?;
        Some(address + self.left(offset, self.rank)?)
    }

    /// Axes may interleave, so more than one index of an axis can come into question.
    fn left(&self, offset: u64, rank: usize) -> Option<u64> {
        let Some(axis) = self.axes[..rank].last() else {
            return self.run.checked_sub(offset).filter(|&it| it > 0);
        };
        let indices = (0..=(offset / axis.stride).min(axis.count - 1)).rev();
        let rests = indices.map(|index| offset - index * axis.stride);
        (rests.take_while(|&rest| rest < axis.inner)).find_map(|rest| self.left(rest, rank - 1))
    }

    pub(super) fn element(&self, address: u64) -> Element {
        Element::at(self.argument, &self.descriptor, address)
    }

    /// Whether the run, and not only the task, has it as an input.
    pub(super) fn is_read_only(&self) -> bool {
        self.descriptor.is_read_only != 0
    }
}

#[inline]
pub(super) fn holds(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// How closely an access must keep to the views.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bounds {
    /// A load may reach anywhere in their buffers, as programs that have run on a chip do. A store
    /// may reach between their first byte and their last.
    Loose,
    Exact,
}

/// The first byte that an access should not have touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Breach {
    Outside(u64),
    IntoInput(u64),
}

#[derive(Debug)]
pub(super) struct Views(pub(super) Vec<View>);

impl Views {
    /// The view that has every byte of `span`, and allows the access.
    #[inline]
    pub(super) fn holder(&self, span: &Range<u64>, is_write: bool) -> Option<&View> {
        let allows = |it: &&View| it.is_dense() && (it.is_writable || !is_write);
        (self.0.iter().filter(allows)).find(|it| holds(&it.hull, span))
    }

    /// A view that has the first byte of `span`, and within whose hull the rest lies.
    pub(super) fn strided_holder(&self, span: &Range<u64>, is_write: bool) -> Option<&View> {
        let mut allowed = self.0.iter().filter(|it| it.is_writable || !is_write);
        allowed.find(|it| holds(&it.hull, span) && it.reach(span.start).is_some())
    }

    /// Whether it is plain that no access within `span` is a breach.
    #[inline]
    pub(super) fn allow(&self, span: &Range<u64>, is_write: bool, bounds: Bounds) -> bool {
        let mut all = self.0.iter();
        let meets = |it: &View| it.hull.start < span.end && span.start < it.hull.end;
        match (bounds, is_write) {
            (Bounds::Loose, false) => all.any(|it| holds(&it.buffer, span)),
            _ if self.holder(span, is_write).is_some() => true,
            (Bounds::Loose, true) => {
                all.clone().any(|it| holds(&it.hull, span))
                    && all.all(|it| it.is_writable || !meets(it))
            }
            (Bounds::Exact, _) => false,
        }
    }

    pub(super) fn breach(&self, run: Range<u64>, is_write: bool, bounds: Bounds) -> Option<Breach> {
        let allowed = || self.0.iter().filter(|it| it.is_writable || !is_write);
        let mut at = run.start;
        while at < run.end {
            if let Some(end) = allowed().find_map(|it| it.reach(at)) {
                at = end;
                continue;
            } else if is_write && self.0.iter().any(|it| it.reach(at).is_some()) {
                return Some(Breach::IntoInput(at));
            }
            let end = match (bounds, is_write) {
                (Bounds::Exact, _) => None,
                (Bounds::Loose, true) => allowed().find(|it| it.hull.contains(&at)).map(|_| at + 1),
                (Bounds::Loose, false) => {
                    let holder = allowed().find(|it| it.buffer.contains(&at));
                    holder.map(|it| it.buffer.end)
                }
            };
            match end {
                Some(end) => at = end,
                None => return Some(Breach::Outside(at)),
            }
        }
        None
    }

    /// The view that an access at `address` was most likely meant for.
    pub(super) fn nearest(&self, address: u64, is_write: bool) -> Option<&View> {
        let rank = |it: &&View| {
            let before = it.hull.start.saturating_sub(address);
            let distance = before.max(address.saturating_sub(it.hull.end.saturating_sub(1)));
            let is_meant = it.is_writable == is_write;
            (it.reach(address).is_none(), distance, !is_meant)
        };
        let filled = self.0.iter().filter(|it| !it.hull.is_empty());
        filled.min_by_key(rank)
    }
}

#[cfg(test)]
mod tests {
    use simpler_abi::{DataType, DeviceAddr};

    use super::*;

    #[test]
    fn a_view_has_the_bytes_of_its_elements_and_no_others() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let shape = [(); 3].map(|()| random.usize(1..5));
            let mut descriptor = TensorDescriptor::contiguous(DataType::Int16, &shape).unwrap();
            descriptor.strides[..3].fill_with(|| random.u32(..14));
            let mut is_member = [false; 400];
            for index in 0..shape.iter().product() {
                let at = [
                    index / shape[2] / shape[1],
                    index / shape[2] % shape[1],
                    index % shape[2],
                ];
                let steps = at.iter().zip(descriptor.strides);
                let offset: usize = steps.map(|(at, step)| at * step as usize).sum();
                is_member[16 + 2 * offset..][..2].fill(true);
                descriptor.extent = offset as u64 + 1;
            }
            descriptor.place(DeviceAddr(16));
            let views = Views(vec![View::new(0, descriptor)]);
            for start in 0..390 {
                let missing = (start..start + 5).find(|&it| !is_member[it as usize]);
                let found = views.breach(start..start + 5, false, Bounds::Exact);
                assert_eq!(found, missing.map(Breach::Outside), "{descriptor:?}");
            }
        }
    }
}
