//! Groups the findings of one launch, in memory that does not grow with their number.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::{Arc, Mutex};

use super::lines::return_addresses;
use super::{Access, CodeSite, Finding, Kind, Severity, SourceLine, Submits};
use crate::{Callable, lock};

/// Beyond so many groups, the rest are grouped by their kinds and kernels alone.
const MOST_GROUPS: usize = 512;

/// Where a kernel did something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Site {
    /// Nowhere in particular.
    #[default]
    Unknown,
    /// The address that a call from a kernel's library returns to.
    Return(usize),
    /// A line of a Rust kernel.
    Rust(&'static Location<'static>),
}

/// What the findings of one group share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The check.
    pub kind: Kind,
    /// The kernel's function id.
    pub kernel: u16,
    /// The place in that kernel.
    pub site: Site,
    /// The same two of the other access.
    pub other: Option<(u16, Site)>,
}

impl Key {
    fn without_sites(self) -> Self {
        Self {
            site: Site::Unknown,
            other: self.other.map(|(kernel, _)| (kernel, Site::Unknown)),
            ..self
        }
    }
}

#[derive(Debug, Default)]
struct Groups {
    /// In the order in which they began.
    findings: Vec<Finding>,
    places: HashMap<(Key, Severity), usize>,
}

/// What the checks of one launch report to, from any thread.
#[derive(Debug)]
pub struct Collector {
    callable: Arc<Callable>,
    sanitize: bool,
    submits: Submits,
    groups: Mutex<Groups>,
}

impl Collector {
    /// For a launch of `callable`.
    pub fn new(callable: Arc<Callable>, sanitize: bool) -> Self {
        Self {
            submits: Submits::of_latest(&callable, sanitize),
            callable,
            sanitize,
            groups: Mutex::default(),
        }
    }

    /// What the launch runs.
    pub fn callable(&self) -> &Arc<Callable> {
        &self.callable
    }

    /// Whether the launch has every check, and not only those that are always on.
    #[inline]
    pub fn is_sanitizing(&self) -> bool {
        self.sanitize
    }

    /// What follows the launch's orchestration, for the lines and labels of its tasks.
    pub fn submits(&self) -> &Submits {
        &self.submits
    }

    /// Counts a finding, and returns whether it fails the run. For the first of a group, `describe`
    /// adds all that `key` does not say; it must not report.
    pub fn report(&self, key: Key, describe: impl FnOnce(&mut Finding)) -> bool {
        self.report_as(key.kind.severity(), key, describe)
    }

    /// The same, with a severity other than its kind's. A note never stands for a later error.
    #[cold]
    pub fn report_as(
        &self,
        severity: Severity,
        key: Key,
        describe: impl FnOnce(&mut Finding),
    ) -> bool {
        let groups = &mut *lock(&self.groups);
        let mut group = (key, severity);
        if groups.findings.len() >= MOST_GROUPS && !groups.places.contains_key(&group) {
            group.0 = key.without_sites();
        }
        if let Some(&place) = groups.places.get(&group) {
            let first = &mut groups.findings[place];
            first.count += 1;
            return first.fails_run();
        }
        let finding = self.announce(severity, key, describe);
        let fails_run = finding.fails_run();
        groups.places.insert(group, groups.findings.len());
        groups.findings.push(finding);
        fails_run
    }

    /// Tells of a finding that will be reported only when the run ends. It stands in that one's
    /// place if this process is lost before then.
    #[cold]
    pub fn foresee(&self, key: Key, describe: impl FnOnce(&mut Finding)) {
        self.announce(key.kind.severity(), key, describe);
    }

    /// Makes a finding, and sends it to any parent of this process.
    fn announce(
        &self,
        severity: Severity,
        key: Key,
        describe: impl FnOnce(&mut Finding),
    ) -> Finding {
        let mut finding = self.begin(key);
        describe(&mut finding);
        finding.severity = match severity {
            Severity::Warning if self.sanitize => Severity::Error,
            _ => severity,
        };
        self.submits.annotate(&mut finding);
        crate::process::send_finding(&finding);
        finding
    }

    /// Takes all that has been reported.
    pub fn take(&self) -> Vec<Finding> {
        let mut findings = std::mem::take(&mut *lock(&self.groups)).findings;
        // A task may have run before its submit had returned.
        findings.iter_mut().for_each(|it| self.submits.annotate(it));
        findings
    }

    fn begin(&self, key: Key) -> Finding {
        let mut finding = Finding::new(key.kind, self.access(key.kernel, key.site));
        if let Site::Return(address) = key.site {
            finding.access.code.extend(self.callers(address));
        }
        finding.other = key.other.map(|(kernel, site)| self.access(kernel, site));
        // Which side of a race comes second depends on timing, so either may waive it.
        let sides = [key.kernel, key.other.map_or(key.kernel, |it| it.0)];
        let mut kernels = self.callable.kernels.iter();
        finding.is_waived =
            kernels.any(|it| sides.contains(&it.id) && it.waived.contains(key.kind));
        finding
    }

    fn access(&self, kernel: u16, site: Site) -> Access {
        let mut access = Access::default();
        access.kernel = self.callable.kernel_name(kernel.into());
        access.func_id = kernel;
        match site {
            Site::Unknown => {}
            Site::Return(address) => access.code.extend(self.call_before(address)),
            Site::Rust(at) => access.source = Some(SourceLine::new(at.file(), at.line())),
        }
        access
    }

    fn call_before(&self, address: usize) -> Option<CodeSite> {
        self.callable.site_at(address.wrapping_sub(1))
    }

    /// The calls that led to the one which returns to `address`, if this thread is still inside it.
    /// That one may lie in a function of a header, such as `std::copy`.
    fn callers(&self, address: usize) -> Vec<CodeSite> {
        let returns = return_addresses().skip_while(|&it| it != address);
        (returns.skip(1).filter_map(|it| self.call_before(it))).collect()
    }
}

#[cfg(test)]
mod tests {
    use simpler_abi::CoreKind;

    use super::*;
    use crate::{Code, KernelCode};

    fn collector(sanitize: bool) -> Collector {
        let kernel = |id, waived: &[Kind]| {
            let code = Code::Kernel(|_| Ok(()));
            let mut kernel = KernelCode::new(id, format!("k{id}"), CoreKind::Aiv, code);
            kernel.waived.extend(waived.iter().copied());
            kernel
        };
        let callable = Callable {
            name: "test".into(),
            orchestration: Code::Orchestration(|_| Ok(())),
            kernels: vec![kernel(0, &[]), kernel(1, &[Kind::TaskRace])],
        };
        Collector::new(Arc::new(callable), sanitize)
    }

    fn key(kind: Kind, kernel: u16, site: usize) -> Key {
        Key {
            kind,
            kernel,
            site: Site::Return(site),
            other: None,
        }
    }

    #[test]
    fn any_number_of_warnings_is_counted_in_bounded_memory_and_hides_no_error() {
        let collector = collector(false);
        for site in 0..20_000 {
            assert!(!collector.report(key(Kind::PipeRace, 0, site / 2), |_| {}));
        }
        assert!(collector.report(key(Kind::OutOfBounds, 0, 7), |_| {}));
        let findings = collector.take();
        assert_eq!(findings.len(), MOST_GROUPS + 2);
        assert_eq!(findings[0].count, 2);
        assert_eq!(findings.iter().map(|it| it.count).sum::<u64>(), 20_001);
    }

    #[test]
    fn a_note_hides_no_error_of_its_kind_at_its_place() {
        let collector = collector(false);
        let key = key(Kind::TileCapacity, 0, 1);
        assert!(!collector.report_as(Severity::Note, key, |_| {}));
        assert!(collector.report(key, |_| {}));
        let severities = Vec::from_iter(collector.take().iter().map(|it| it.severity));
        assert_eq!(severities, [Severity::Note, Severity::Error]);
    }

    #[test]
    fn a_waiver_covers_one_kind_of_one_kernel_on_either_side() {
        let collector = collector(true);
        let fails = |kind, kernel, other: Option<u16>| {
            let other = other.map(|it| (it, Site::Unknown));
            let key = key(kind, kernel, 1);
            collector.report(Key { other, ..key }, |_| {})
        };
        assert!(!fails(Kind::TaskRace, 1, Some(0)));
        assert!(!fails(Kind::TaskRace, 0, Some(1)));
        assert!(fails(Kind::TaskRace, 0, Some(0)));
        assert!(fails(Kind::PipeRace, 1, None), "a warning, but sanitized");
        assert!(!fails(Kind::DebugPrint, 0, None));
        assert_eq!(collector.take().len(), 5);
    }
}
