//! Settings, read from Python's objects.

use std::time::Duration;

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use simpler::{
    CallConfig, CoreKind, DataType, Language, Platform, Runtime, RuntimeEnv, SimClock, WorkerConfig,
};

use crate::errors::{self, invalid};

/// The one of `known` that has `name`.
fn named<T: Copy>(what: &str, name: &str, known: &[(&str, T)]) -> PyResult<T> {
    let found = known.iter().find(|it| it.0 == name).map(|it| it.1);
    found.ok_or_else(|| {
        let names = Vec::from_iter(known.iter().map(|it| it.0)).join(", ");
        invalid(format_args!(
            "{what} is {name:?}, but must be one of {names}"
        ))
    })
}

pub(crate) fn platform(name: &str) -> PyResult<Platform> {
    name.parse().map_err(errors::convert)
}

pub(crate) fn runtime(name: &str) -> PyResult<Runtime> {
    named("runtime", name, &Runtime::ALL.map(|it| (it.name(), it)))
}

pub(crate) fn core_kind(name: &str) -> PyResult<CoreKind> {
    let known = [("aic", CoreKind::Aic), ("aiv", CoreKind::Aiv)];
    named("core_type", name, &known)
}

pub(crate) fn data_type(code: u8) -> PyResult<DataType> {
    DataType::from_code(code).ok_or_else(|| invalid(format_args!("{code} is no DataType")))
}

/// The value of the setting `name`.
pub(crate) fn value<'py, T: FromPyObjectOwned<'py>>(
    name: &str,
    given: &Bound<'py, PyAny>,
) -> PyResult<T> {
    given.extract().map_err(|cause: T::Error| {
        let cause: PyErr = cause.into();
        let cause = cause.value(given.py());
        invalid(format_args!("{name} cannot be {given:?}: {cause}"))
    })
}

fn field<'py, T: FromPyObjectOwned<'py>>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> PyResult<T> {
    value(name.to_str()?, &object.getattr(name)?)
}

/// Reads a `simpler.CallConfig`. `None` is the default.
pub(crate) fn call_config(given: &Bound<'_, PyAny>) -> PyResult<CallConfig> {
    let py = given.py();
    let mut config = CallConfig::default();
    if given.is_none() {
        return Ok(config);
    }
    config.aicpu_thread_num = field(given, intern!(py, "aicpu_thread_num"))?;
    config.enable_chip_swimlane = field(given, intern!(py, "enable_chip_swimlane"))?;
    config.enable_dump_args = field(given, intern!(py, "enable_dump_args"))?;
    config.enable_pmu = field(given, intern!(py, "enable_pmu"))?;
    config.enable_dep_gen = field::<u8>(given, intern!(py, "enable_dep_gen"))? != 0;
    config.enable_scope_stats = field::<u8>(given, intern!(py, "enable_scope_stats"))? != 0;
    config.output_prefix = field(given, intern!(py, "output_prefix"))?;
    config.exact_output_prefix = field(given, intern!(py, "exact_output_prefix"))?;
    let rings = given.getattr(intern!(py, "runtime_env"))?;
    let sizes = &mut config.runtime_env;
    for (name, sizes) in [
        (intern!(py, "ring_task_window"), &mut sizes.ring_task_window),
        (intern!(py, "ring_heap"), &mut sizes.ring_heap),
        (intern!(py, "ring_dep_pool"), &mut sizes.ring_dep_pool),
    ] {
        *sizes = field(&rings, name)?;
    }
    Ok(config)
}

/// Reads the keywords of `simpler.Worker` that every chip gets.
pub(crate) fn worker_config(settings: &Bound<'_, PyDict>) -> PyResult<WorkerConfig> {
    let mut config = WorkerConfig::default();
    let mut clock = None;
    for (key, given) in settings {
        let name: String = key.extract()?;
        let seconds = || {
            Duration::try_from_secs_f64(value(&name, &given)?)
                .map_err(|cause| invalid(format_args!("{name} cannot be {given}: {cause}")))
        };
        match &*name {
            "runtime" => config.runtime = runtime(&value::<String>(&name, &given)?)?,
            "device_id" => config.device = value(&name, &given)?,
            "sim_clock" => {
                let known = SimClock::ALL.map(|it| (it.name(), it));
                clock = Some(named(&name, &value::<String>(&name, &given)?, &known)?);
            }
            "timing_only" => config.timing_only = value(&name, &given)?,
            "sanitize" => config.sanitize = value(&name, &given)?,
            "in_process" => config.in_process = value(&name, &given)?,
            "sim_seed" => config.sim_seed = value(&name, &given)?,
            "clusters" => config.clusters = value(&name, &given)?,
            "_has_scratch_inputs" => {
                let count =
                    usize::from(value::<bool>(&name, &given)?) * simpler::binding::MAX_RUN_TENSORS;
                config.scratch_inputs = Vec::from_iter(0..count);
            }
            "loose_order" => config.loose_order = value(&name, &given)?,
            "serial_orchestration" => config.serial_orchestration = value(&name, &given)?,
            "scheduler_timeout" => config.scheduler_timeout = seconds()?,
            "op_timeout" => config.op_timeout = seconds()?,
            "stream_timeout" => config.stream_timeout = seconds()?,
            _ => {
                let problem = format!("Worker() got an unexpected keyword argument {name:?}");
                return Err(PyTypeError::new_err(problem));
            }
        }
    }
    config.choose_clock(clock).map_err(errors::convert)?;
    Ok(config)
}

/// Whether a timing-only worker leaves out the contents of such a tensor.
#[pyfunction]
pub(crate) fn is_bulk(code: u8, bytes: u64) -> PyResult<bool> {
    Ok(simpler::binding::is_bulk(data_type(code)?, bytes))
}

/// Checks all of a `CallConfig` that can be checked without a device.
#[pyfunction]
pub(crate) fn validate(config: &Bound<'_, PyAny>) -> PyResult<()> {
    call_config(config)?.validate().map_err(errors::convert)
}

/// Reads one size or four, written as on the command line.
#[pyfunction]
pub(crate) fn ring_sizes(text: &str) -> PyResult<[u64; 4]> {
    RuntimeEnv::parse_sizes(text).map_err(invalid)
}

/// Reads a list of devices, written as on the command line.
#[pyfunction]
pub(crate) fn devices(text: &str) -> PyResult<Vec<u32>> {
    simpler::node::parse_devices(text).map_err(invalid)
}

/// Bytes per element.
#[pyfunction]
pub(crate) fn element_size(code: u8) -> PyResult<usize> {
    data_type(code).map(DataType::size)
}

/// Whether a platform runs on this machine's CPUs.
#[pyfunction]
pub(crate) fn is_simulated(platform: &str) -> PyResult<bool> {
    self::platform(platform).map(Platform::is_simulated)
}

/// What `platform="auto"` stands for, and a sentence that says so. An error gives its advice as a
/// keyword, or with `as_flag` as pytest's flag.
#[pyfunction]
pub(crate) fn choose_platform(
    py: Python<'_>,
    device: Option<u32>,
    as_flag: bool,
) -> PyResult<(&'static str, String)> {
    let language = if as_flag {
        Language::CommandLine
    } else {
        Language::Python
    };
    let choice = py
        .detach(|| Platform::choose_for(device, language))
        .map_err(errors::convert)?;
    Ok((choice.platform.name(), choice.to_string()))
}
