//! What this machine has for running on an NPU. It opens no device.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use simpler_abi::{Chip, CoreKind};
use simpler_cann_sys::{Cann, LoadError, acl};
use simpler_host::environment::OPEN_TIMEOUT;
use simpler_host::{CodeFile, Error, Result};

use crate::calls::{self, Api};
use crate::driver::Driver;
use crate::elf::Elf;
use crate::owned::Runtime;
use crate::{Images, kernel_file, route, topology};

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
    !matches!(calls::cann(), Err(LoadError::NotFound { .. }))
}

/// Fails unless CANN's libraries can be loaded.
pub fn require_cann() -> Result<()> {
    Api::new().map(drop)
}

/// The chip of NPU `device`.
pub fn identify(device: u32) -> Result<Chip> {
    ask(move |api| Ok(topology::identify(api, device)?.0))
}

/// As [`identify`], but with an inner error where the machine just has no NPU or no driver.
pub fn identify_if_any(device: u32) -> Result<Result<Chip>> {
    let absent = match calls::cann() {
        Ok(cann) => (cann.hal.as_ref().err()).filter(|it| matches!(it, LoadError::NotFound { .. })),
        // CANN's own libraries are linked against the driver's.
        Err(error) => Some(error).filter(|it| {
            matches!(it, LoadError::Unloadable { message, .. } if message.starts_with("libascend_hal.so: cannot open"))
        }),
    };
    if let Some(cause) = absent {
        return Ok(Err(Error::unavailable(cause)));
    }
    match identify(device) {
        Err(error @ Error::Driver { code, .. })
            if code == i64::from(acl::ACL_ERROR_RT_NO_DEVICE) =>
        {
            Ok(Err(error))
        }
        found => found.map(Ok),
    }
}

/// Checks a kernel's file as registering it does, but for its machine.
pub fn check_kernel(path: &Path, chip: &Chip, kind: CoreKind) -> Result<()> {
    let file = CodeFile::of_kernel(path.to_owned(), kind);
    let checked =
        Elf::parse(file.contents()?).and_then(|it| kernel_file::code(&it, chip, file.kind));
    checked.map(drop).map_err(|problem| file.refuse(&problem))
}

fn finding(topic: impl Display, state: Result<String, impl Display>) -> Finding {
    (
        topic.to_string(),
        state.map_err(|problem| problem.to_string()),
    )
}

/// Looks at the libraries, the devices and the images.
pub fn findings() -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut chips = Chip::ALL.to_vec();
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
    let describe = |path: &Path, missing: Vec<&str>| match &missing[..] {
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

/// Checks the images that opening these chips takes, and says where they are.
pub fn images(chips: &[Chip]) -> Result<String> {
    let images = Images::find()?;
    let mut is_real = true;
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
