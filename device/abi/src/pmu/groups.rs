//! The groups of events that a run can count.

use Model::{Busy, Loads, Moved, Operations, Stores};

use super::Pipe::{self, Cube, Fixp, Mte1, Mte2, Mte3, Scalar, Vector};
use crate::Chip;
use crate::CoreKind::{self, Aic, Aiv};

/// What the simulator counts for an event, from a kernel's marks. A request is 64 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// Nanoseconds in a pipe's sections.
    Busy(Pipe),
    /// Floating-point operations in them.
    Operations(Pipe),
    /// Requests for the bytes in them.
    Moved(Pipe),
    /// Requests to load, on cores of this kind.
    Loads(CoreKind),
    /// Requests to store.
    Stores,
}

/// Something that a counter can count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The value of its selector; 0 leaves a counter unused.
    pub code: u32,
    /// Its column in `pmu.csv`.
    pub name: &'static str,
    /// `None` if the simulator cannot count it.
    pub model: Option<Model>,
}

/// The events that are counted together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    /// Its event type.
    pub number: u8,
    /// Its name.
    pub name: &'static str,
    /// By chip, and then by counter.
    events: [&'static [Event]; 2],
}

impl Group {
    /// The event type that a bare flag asks for.
    pub const DEFAULT: u8 = 2;

    /// The group with this number.
    pub fn of(number: u8) -> Option<&'static Self> {
        GROUPS.iter().find(|group| group.number == number)
    }

    /// The group with this number, or this name in either case.
    pub fn parse(text: &str) -> Option<&'static Self> {
        let by_name = || {
            GROUPS
                .iter()
                .find(|group| group.name.eq_ignore_ascii_case(text))
        };
        text.parse().ok().and_then(Self::of).or_else(by_name)
    }

    /// The event of each counter of `chip`, from the first.
    pub fn events(&self, chip: &Chip) -> &'static [Event] {
        self.events[usize::from(chip.name == Chip::A5.name)]
    }

    /// Those that are in use, with their counters.
    pub fn columns(
        &self,
        chip: &Chip,
    ) -> impl Iterator<Item = (usize, &'static Event)> + Clone + use<> {
        self.events(chip)
            .iter()
            .enumerate()
            .filter(|(_, event)| event.code != 0)
    }
}

const UNUSED: Event = event(0, "");

const fn event(code: u32, name: &'static str) -> Event {
    Event {
        code,
        name,
        model: None,
    }
}

const fn modelled(code: u32, name: &'static str, model: Model) -> Event {
    Event {
        code,
        name,
        model: Some(model),
    }
}

/// Every group. There is no type 3.
pub static GROUPS: [Group; 7] = [
    Group {
        number: 1,
        name: "ARITHMETIC_UTILIZATION",
        events: [
            &[
                modelled(0x49, "cube_fp16_exec", Operations(Cube)),
                event(0x4a, "cube_int8_exec"),
                modelled(0x4b, "vec_fp32_exec", Operations(Vector)),
                event(0x4c, "vec_fp16_128lane_exec"),
                event(0x4d, "vec_fp16_64lane_exec"),
                event(0x4e, "vec_int32_exec"),
                event(0x4f, "vec_misc_exec"),
            ],
            &[
                modelled(0x323, "cube_fp_instr_busy", Busy(Cube)),
                event(0x324, "cube_int_instr_busy"),
            ],
        ],
    },
    Group {
        number: 2,
        name: "PIPE_UTILIZATION",
        events: [
            &[
                modelled(0x08, "vec_busy_cycles", Busy(Vector)),
                modelled(0x0a, "cube_busy_cycles", Busy(Cube)),
                modelled(0x09, "scalar_busy_cycles", Busy(Scalar)),
                modelled(0x0b, "mte1_busy_cycles", Busy(Mte1)),
                modelled(0x0c, "mte2_busy_cycles", Busy(Mte2)),
                modelled(0x0d, "mte3_busy_cycles", Busy(Mte3)),
                event(0x55, "icache_miss"),
                event(0x54, "icache_req"),
            ],
            &[
                modelled(0x501, "pmu_idc_aic_vec_busy_o", Busy(Vector)),
                modelled(0x301, "cube_instr_busy", Busy(Cube)),
                modelled(0x1, "scalar_instr_busy", Busy(Scalar)),
                modelled(0x701, "mte1_instr_busy", Busy(Mte1)),
                modelled(0x202, "mte2_instr_busy", Busy(Mte2)),
                modelled(0x203, "mte3_instr_busy", Busy(Mte3)),
                event(0x34, "icache_req"),
                event(0x35, "icache_miss"),
                modelled(0x714, "pmu_fix_instr_busy", Busy(Fixp)),
            ],
        ],
    },
    Group {
        number: 4,
        name: "MEMORY",
        events: [
            &[
                modelled(0x15, "ub_read_req", Moved(Mte3)),
                modelled(0x16, "ub_write_req", Loads(Aiv)),
                modelled(0x31, "l1_read_req", Moved(Mte1)),
                modelled(0x32, "l1_write_req", Loads(Aic)),
                event(0x0f, "l2_read_req"),
                event(0x10, "l2_write_req"),
                modelled(0x12, "main_read_req", Moved(Mte2)),
                modelled(0x13, "main_write_req", Stores),
            ],
            &[
                UNUSED,
                UNUSED,
                modelled(0x400, "bif_sc_pmu_read_main_instr_core", Moved(Mte2)),
                modelled(0x401, "bif_sc_pmu_write_main_instr_core", Stores),
                modelled(0x56f, "pmu_aiv_ext_rd_ub_instr", Moved(Mte3)),
                event(0x571, "ub_pmu_vec_rd_ub_acc"),
                modelled(0x570, "pmu_aiv_ext_wr_ub_instr", Loads(Aiv)),
                event(0x572, "ub_pmu_vec_wr_ub_acc"),
                modelled(0x707, "pmu_rd_l1_instr", Moved(Mte1)),
                modelled(0x709, "pmu_wr_l1_instr", Loads(Aic)),
            ],
        ],
    },
    Group {
        number: 5,
        name: "MEMORY_L0",
        events: [
            &[
                event(0x1b, "l0a_read_req"),
                event(0x1c, "l0a_write_req"),
                event(0x21, "l0b_read_req"),
                event(0x22, "l0b_write_req"),
                modelled(0x27, "l0c_read_req", Moved(Fixp)),
                event(0x28, "l0c_write_req"),
            ],
            &[
                event(0x304, "cube_sc_pmu_read_l0a_instr"),
                event(0x703, "pmu_wr_l0a_instr"),
                event(0x306, "cube_sc_pmu_read_l0b_instr"),
                event(0x705, "pmu_wr_l0b_instr"),
                modelled(0x712, "fixp_rd_l0c_instr", Moved(Fixp)),
                event(0x30a, "cube_sc_pmu_read_l0c_instr"),
                event(0x308, "cube_sc_pmu_write_l0c_instr"),
            ],
        ],
    },
    Group {
        number: 6,
        name: "RESOURCE_CONFLICT",
        events: [
            &[
                event(0x64, "bankgroup_stall_cycles"),
                event(0x65, "bank_stall_cycles"),
                event(0x66, "vec_resc_conflict_cycles"),
            ],
            &[
                event(0x3556, "stu_pmu_wctl_ub_cflt"),
                event(0x3540, "ldu_pmu_ib_ub_cflt"),
                event(0x3502, "pmu_idc_aic_vec_instr_vf_busy_o"),
                event(0x3528, "idu_pmu_ins_iss_cnt"),
            ],
        ],
    },
    Group {
        number: 7,
        name: "MEMORY_UB",
        events: [
            &[
                modelled(0x3d, "ub_read_bw_mte", Moved(Mte3)),
                event(0x10, "l2_write_bw"),
                modelled(0x13, "main_mem_write_bw", Stores),
                modelled(0x3e, "ub_write_bw_mte", Loads(Aiv)),
                event(0x43, "ub_read_bw_vector"),
                event(0x44, "ub_write_bw_vector"),
                event(0x37, "ub_read_bw_scalar"),
                event(0x38, "ub_write_bw_scalar"),
            ],
            &[
                event(0x3, "pmu_rd_acc_ub_instr_p"),
                event(0x5, "pmu_wr_acc_ub_instr_p"),
                event(0x70c, "pmu_fix_wr_ub_instr"),
                modelled(0x206, "mte_sc_pmu_write_acc_ub_instr_0", Loads(Aiv)),
                modelled(0x204, "mte_sc_pmu_read_acc_ub_instr_0", Moved(Mte3)),
                event(0x571, "ub_pmu_vec_rd_ub_acc"),
                event(0x572, "ub_pmu_vec_wr_ub_acc"),
            ],
        ],
    },
    Group {
        number: 8,
        name: "L2_CACHE",
        events: [
            &[
                event(0x500, "write_cache_hit"),
                event(0x502, "write_cache_miss_allocate"),
                event(0x504, "r0_read_cache_hit"),
                event(0x506, "r0_read_cache_miss_allocate"),
                event(0x508, "r1_read_cache_hit"),
                event(0x50a, "r1_read_cache_miss_allocate"),
            ],
            &[
                event(0x424, "bif_sc_pmu_ar_close_l2_hit_core"),
                event(0x425, "bif_sc_pmu_ar_close_l2_miss_core"),
                event(0x426, "bif_sc_pmu_ar_close_l2_victim_core"),
                event(0x42a, "bif_sc_pmu_aw_close_l2_hit_core"),
                event(0x42b, "bif_sc_pmu_aw_close_l2_miss_core"),
                event(0x42c, "bif_sc_pmu_aw_close_l2_victim_core"),
            ],
        ],
    },
];
