//! Which chip this is, which CPUs its AICPU threads get, and where its cores' registers are.

use std::rc::Rc;
use std::thread;
use std::time::Duration;

use simpler_abi::{Chip, MAX_LAUNCHED_THREADS};
use simpler_cann_sys::{acl, hal};
use simpler_host::{Error, Result};

use crate::calls::{Api, needed};
use crate::owned::Context;

/// From one core's window to the next of its cluster.
const CORE_STRIDE: u64 = 1 << 20;
/// From one cluster's windows to the next, on a2a3.
const CLUSTER_STRIDE: u64 = 8 << 20;
/// The driver is busy for a moment while other processes start, and for good if one keeps the map.
const BUSY_RETRIES: u32 = 3;
const BUSY_PAUSE: Duration = Duration::from_millis(50);

/// The chip of NPU `device`, and its SoC's name.
pub(crate) fn identify(api: &Api, device: u32) -> Result<(Chip, String)> {
    let count = api.device_count()?;
    if device >= count {
        return Err(Error::unavailable(format_args!(
            "there is no NPU {device}: CANN shows {count}, numbered from 0; check --device and ASCEND_RT_VISIBLE_DEVICES"
        )));
    }
    let soc = api.soc_name()?;
    let chip = chip_of(&soc).ok_or_else(|| {
        Error::unavailable(format_args!(
            "NPU {device} is an {soc:?}, and simpler runs only on Ascend 910B, 910C and 950"
        ))
    })?;
    refuse_virtual(api, device)?;
    Ok((chip, soc))
}

/// A virtual NPU cannot map its cores' registers, and looks for AICPU libraries in another folder.
pub(crate) fn refuse_virtual(api: &Api, device: u32) -> Result<()> {
    // Not every driver can say, and that is no fault of the device.
    let answer = api
        .with_fresh_health()
        .attribute(device, acl::ACL_DEV_ATTR_IS_VIRTUAL);
    match answer {
        Ok(0) => {}
        Ok(_) => {
            return Err(Error::unavailable(format_args!(
                "NPU {device} is split into virtual NPUs, or is one, and simpler needs a whole NPU"
            )));
        }
        Err(error) => log::warn!("going on as if NPU {device} were not virtual, since {error}"),
    }
    Ok(())
}

fn chip_of(soc: &str) -> Option<Chip> {
    // A bare "Ascend910B" is the first generation.
    match soc.strip_prefix("Ascend")?.as_bytes() {
        [b'9', b'1', b'0', b'B', b'1'..=b'9', ..] | [b'9', b'1', b'0', b'_', b'9', b'3', ..] => {
            Some(Chip::A2A3)
        }
        [b'9', b'5', b'0', ..] => Some(Chip::A5),
        _ => None,
    }
}

/// The mask of the CPUs that a launch's threads land on. `from_device` is what the device said,
/// which an a5 must be asked for, since its host's mask has more.
pub(crate) fn pool(api: &Api, chip: &Chip, logical_id: u32, from_device: u64) -> Result<u64> {
    let mut mask = from_device.cast_signed();
    if *chip != Chip::A5 {
        let query = api.hal()?.halGetDeviceInfo;
        // SAFETY: the pointer is to a local.
        api.call_hal("halGetDeviceInfo", || unsafe {
            query(
                logical_id,
                hal::MODULE_TYPE_AICPU,
                hal::INFO_TYPE_OCCUPY,
                &mut mask,
            )
        })?;
    }
    match mask.count_ones() as usize {
        2..=MAX_LAUNCHED_THREADS => Ok(mask.cast_unsigned()),
        count => Err(Error::unavailable(format_args!(
            "the driver gives the AICPU {count} CPUs (mask {mask:#x}), and a run needs 2 to {MAX_LAUNCHED_THREADS}"
        ))),
    }
}

/// The cores' register windows, as the AICPUs see them.
#[derive(Debug)]
pub(crate) struct Windows {
    context: Rc<Context>,
    logical_id: u32,
    /// The clusters that are mapped one by one.
    mapped: Vec<u32>,
    /// By physical id; 0 for a core that does not work.
    pub(crate) table: Vec<u64>,
}

/// Fails unless the driver has the functions that map the windows of a `chip`.
pub(crate) fn check_driver(hal: &hal::Hal, chip: &Chip) -> Result<()> {
    match *chip == Chip::A5 {
        true => needed(hal.halResMap, "halResMap", &hal.path).map(drop),
        false => needed(hal.halMemCtl, "halMemCtl", &hal.path).map(drop),
    }
}

fn cluster_resource(cluster: u32) -> hal::res_map_info {
    hal::res_map_info {
        target_proc_type: hal::PROCESS_CP1,
        res_type: hal::RES_AICORE,
        res_id: cluster,
        ..Default::default()
    }
}

impl Windows {
    pub(crate) fn map(context: &Rc<Context>, chip: &Chip, logical_id: u32) -> Result<Self> {
        let table = vec![0; chip.physical_cores as usize];
        let mut windows = Self {
            context: Rc::clone(context),
            logical_id,
            mapped: Vec::new(),
            table,
        };
        let block = match *chip == Chip::A5 {
            true => None,
            false => Some((
                windows.map_block(hal::ADDR_MAP_TYPE_REG_AIC_CTRL)?,
                windows.working_clusters(),
            )),
        };
        for cluster in 0..chip.physical_cores / 3 {
            let base = match block {
                Some((_, working)) if working >> cluster & 1 == 0 => continue,
                Some((base, _)) => base + u64::from(cluster) * CLUSTER_STRIDE,
                None => windows.map_cluster(cluster)?,
            };
            for lane in 0..3 {
                windows.table[chip.physical_id(cluster, lane) as usize] =
                    base + u64::from(lane) * CORE_STRIDE;
            }
        }
        Ok(windows)
    }

    /// The table of the cores' PMU windows. An a2a3 has those in a block of their own.
    pub(crate) fn pmu_table(&self, chip: &Chip) -> Result<Vec<u64>> {
        let mut table = self.table.clone();
        if !chip.pmu.is_read_by_core {
            let base = self.map_block(hal::ADDR_MAP_TYPE_REG_AIC_PMU_CTRL)?;
            for (cluster, lane) in (0..chip.physical_cores).map(|core| (core / 3, core % 3)) {
                table[chip.physical_id(cluster, lane) as usize] =
                    base + u64::from(cluster) * CLUSTER_STRIDE + u64::from(lane) * CORE_STRIDE;
            }
        }
        Ok(table)
    }

    /// The bitmap of an a2a3's working clusters. A window is used only once its core has shaken
    /// hands, so where the driver does not say, all can count as working.
    fn working_clusters(&self) -> u64 {
        self.ask_for_working_clusters().unwrap_or_else(|error| {
            log::warn!("going on as if every cluster worked, since {error}");
            u64::MAX
        })
    }

    fn ask_for_working_clusters(&self) -> Result<u64> {
        const NAME: &str = "halGetDeviceInfoByBuff";
        let hal = self.context.hal()?;
        let query = needed(hal.halGetDeviceInfoByBuff, NAME, &hal.path)?;
        let mut working = [0u64; 2];
        let mut size = 16;
        // SAFETY: the buffer has `size` bytes.
        self.context.call_hal(NAME, || unsafe {
            query(
                self.logical_id,
                hal::MODULE_TYPE_AICORE,
                hal::INFO_TYPE_OCCUPY,
                working.as_mut_ptr().cast(),
                &mut size,
            )
        })?;
        match working[0] {
            0 => Err(Error::device(format_args!("{NAME} named no cluster"))),
            working => Ok(working),
        }
    }

    /// Maps a block of an a2a3's windows, and returns its base.
    fn map_block(&self, addr_type: u32) -> Result<u64> {
        let api = &self.context;
        let hal = self.context.hal()?;
        let control = needed(hal.halMemCtl, "halMemCtl", &hal.path)?;
        let mut request = hal::AddrMapInPara {
            addr_type,
            devid: self.logical_id,
        };
        let mut answer = hal::AddrMapOutPara::default();
        let size = size_of_val(&request);
        let request = (&raw mut request).cast();
        let out = (&raw mut answer).cast();
        api.call_hal("halMemCtl", || {
            let mut retries = 0..BUSY_RETRIES;
            loop {
                // SAFETY: these are the structs of this request, and no size is asked back.
                match unsafe {
                    control(
                        hal::CTRL_TYPE_ADDR_MAP,
                        request,
                        size,
                        out,
                        std::ptr::null_mut(),
                    )
                } {
                    hal::DRV_ERROR_BUSY if retries.next().is_some() => thread::sleep(BUSY_PAUSE),
                    code => break code,
                }
            }
        })?;
        non_null("halMemCtl", answer.ptr)
    }

    fn map_cluster(&mut self, cluster: u32) -> Result<u64> {
        let hal = self.context.hal()?;
        let map = needed(hal.halResMap, "halResMap", &hal.path)?;
        let mut base = 0;
        let mut len = 3 * CORE_STRIDE as u32;
        // SAFETY: the pointers are to locals.
        self.context.call_hal("halResMap", || unsafe {
            map(
                self.logical_id,
                &mut cluster_resource(cluster),
                &mut base,
                &mut len,
            )
        })?;
        self.mapped.push(cluster);
        non_null("halResMap", base)
    }
}

fn non_null(call: &str, base: u64) -> Result<u64> {
    match base {
        0 => Err(Error::device(format_args!(
            "{call} succeeded, but gave no address for the cores' registers"
        ))),
        _ => Ok(base),
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        let api = &self.context;
        let Some(unmap) = api.hal().ok().and_then(|hal| hal.halResUnmap) else {
            return;
        };
        for &cluster in &self.mapped {
            api.release(|| {
                // SAFETY: it is mapped, and no launch is using it.
                api.call_hal("halResUnmap", || unsafe {
                    unmap(self.logical_id, &mut cluster_resource(cluster))
                })
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn soc_names_map_to_chips() {
        let name = |soc| chip_of(soc).map(|chip| chip.name);
        for soc in [
            "Ascend910B1",
            "Ascend910B4-1",
            "Ascend910B2C",
            "Ascend910_9391",
        ] {
            assert_eq!(name(soc), Some("a2a3"), "{soc}");
        }
        assert_eq!(
            ["Ascend950PR_9599", "Ascend950DT_9581"].map(name),
            [Some("a5"); 2]
        );
        assert_eq!(
            ["Ascend910B", "Ascend910A", "Ascend310P3", ""].map(name),
            [None; 4]
        );
    }
}
