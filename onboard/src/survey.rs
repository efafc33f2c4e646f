//! What this machine has for running on an NPU. It opens no device.

use std::fmt::Display;
use std::fs;

use simpler_abi::Chip;
use simpler_cann_sys::{Cann, acl};
use simpler_host::Result;
use simpler_host::environment::OPEN_TIMEOUT;

use crate::calls::{self, Api};
use crate::driver::Driver;
use crate::elf::Elf;
use crate::owned::Runtime;
use crate::{Images, route, topology};

const DRIVER_VERSION: &str = "/usr/local/Ascend/driver/version.info";

/// A topic, and what is there, or else what is wrong and what to do.
pub type Finding = (String, Result<String, String>);

fn ask<T: Send + 'static>(question: impl FnOnce(&Api) -> Result<T> + Send + 'static) -> Result<T> {
    Driver::<()>::start(Api::new()?, OPEN_TIMEOUT.read())?.call(|api, _| {
        let _runtime = Runtime::start(api)?;
        question(api)
    })
}

/// Whether there is any sign of a CANN install, working or not.
pub fn has_cann() -> bool {
    !matches!(
        calls::cann(),
        Err(simpler_cann_sys::LoadError::NotFound { .. })
    )
}

/// Fails unless CANN's libraries can be loaded.
pub fn require_cann() -> Result<()> {
    Api::new().map(drop)
}

/// The chip of NPU `device`.
pub fn identify(device: u32) -> Result<Chip> {
    ask(move |api| Ok(topology::identify(api, device)?.0))
}

fn finding(topic: impl Display, state: Result<String, impl Display>) -> Finding {
    (
        topic.to_string(),
        state.map_err(|problem| problem.to_string()),
    )
}

/// Looks at the libraries, the devices and the images.
pub fn findings() -> Vec<Finding> {
    let (mut findings, mut chips) = (Vec::new(), Chip::ALL.to_vec());
    match calls::cann() {
        Err(error) => findings.push(finding("CANN", Err(error))),
        Ok(cann) => {
            findings.extend(libraries(cann));
            match ask(devices) {
                Ok((chip, devices)) => {
                    chips = vec![chip];
                    findings.extend(devices);
                    if let Ok(hal) = &cann.hal
                        && let Err(error) = topology::check_driver(hal, &chip)
                    {
                        findings.push(finding("registers", Err(error)));
                    }
                }
                Err(error) => findings.push(finding("devices", Err(error))),
            }
        }
    }
    findings.push(finding("images", images(&chips)));
    findings
}

fn libraries(cann: &Cann) -> [Finding; 4] {
    let describe = |path: &std::path::Path, missing: Vec<&str>| match &missing[..] {
        [] => path.display().to_string(),
        _ => format!("{}, without {}", path.display(), missing.join(", ")),
    };
    let version = fs::read_to_string(DRIVER_VERSION).unwrap_or_default();
    let version = version
        .lines()
        .find_map(|line| line.strip_prefix("Version="));
    let version = version.map_or(String::new(), |version| format!(", version {version}"));
    let route = route::check(cann).map(|()| match &cann.rts {
        Ok(rts) => format!("through RTS, {}", rts.path.display()),
        Err(error) => {
            format!("through public ACL, which nobody has tried on silicon, since {error}")
        }
    });
    let dlog = match &cann.dlog {
        Ok(dlog) => describe(&dlog.path, dlog.missing()),
        Err(_) => "not found; only the device needs it".to_owned(),
    };
    [
        (
            "CANN".to_owned(),
            Ok(describe(&cann.acl.path, cann.acl.missing())),
        ),
        finding(
            "driver",
            cann.hal
                .as_ref()
                .map(|hal| describe(&hal.path, hal.missing()) + &version),
        ),
        finding("launches", route),
        ("dlog".to_owned(), Ok(dlog)),
    ]
}

fn devices(api: &Api) -> Result<(Chip, Vec<Finding>)> {
    let (chip, soc) = topology::identify(api, 0)?;
    let describe = |device: u32| -> Result<String> {
        // Identifying the chip has asked about the first.
        if device > 0 {
            topology::refuse_virtual(api, device)?;
        }
        let get = |attribute| api.attribute(device, attribute);
        Ok(format!(
            "{soc} (--platform {}), logical id {}, {} AICs, {} AIVs, {} MiB",
            chip.name,
            api.logical_id(device.cast_signed())?,
            get(acl::ACL_DEV_ATTR_CUBE_CORE_NUM)?,
            get(acl::ACL_DEV_ATTR_VECTOR_CORE_NUM)?,
            get(acl::ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE)? >> 20,
        ))
    };
    let devices = (0..api.device_count()?)
        .map(|device| finding(format_args!("NPU {device}"), describe(device)));
    Ok((chip, devices.collect()))
}

fn images(chips: &[Chip]) -> Result<String> {
    let (images, mut is_real) = (Images::find()?, true);
    for chip in chips {
        is_real &= Elf::parse(&images.load(chip)?.runtime).is_ok_and(|elf| elf.is_aarch64());
    }
    images.check_workloads()?;
    let caveat = if is_real {
        ""
    } else {
        ", built for a stand-in and not for an NPU"
    };
    Ok(format!("{}{caveat}", images.folder.display()))
}
