//! The resident loop of the crate and that of the core images, wired to a rig's core.

use std::ffi::{CStr, c_char};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use libloading::Library;
use simpler_abi::pmu::Counts;
use simpler_abi::protocol::{Call, payload};
use simpler_abi::{Chip, Cycles, DeviceAddr, Hardware, Memory, Step, Word, c_header};
use simpler_aicore::CoreHardware;

use crate::rig::{CLUSTERS, CORE, Core, PHYSICAL_ID, WINDOW};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Loop {
    Rust,
    /// The core image for the chip at this place of `Chip::ALL`.
    Image(usize),
}

impl Loop {
    pub(crate) fn run(self, core: &Core) {
        let kind = core.layout.run.width().kind(core.id);
        let arena = core.layout.run.arena;
        let Self::Image(chip) = self else {
            let mut resident = simpler_aicore::Core::new(&core.layout, core.id);
            while resident.step(core) != Step::Done {}
            return;
        };
        let name = c_header::entry_name(&Chip::ALL[chip], kind).to_string();
        // SAFETY: this is the entry's signature, and the arena is the core's cache.
        unsafe {
            IMAGES[chip]
                .get::<unsafe extern "C" fn(u64)>(name.as_bytes())
                .unwrap()(arena)
        }
    }
}

/// The kernel of every task.
pub(crate) unsafe extern "C" fn kernel(args: *const u64) {
    // SAFETY: a payload has arguments.
    CORE.with(|core| core.get().unwrap().run_kernel(unsafe { *args }));
}

impl Memory for Core {
    fn load(&self, at: Word, order: Ordering) -> u64 {
        self.cache.load(at, order)
    }

    fn store(&self, at: Word, value: u64, order: Ordering) {
        self.cache.store(at, value, order);
    }

    fn compare_and_swap(&self, _: Word, _: u64, _: u64) -> Result<(), u64> {
        panic!("a core's cache is its own")
    }

    fn publish(&self, at: Word, words: usize) {
        self.flush(at, words);
        self.barrier();
    }

    fn observe(&self, at: Word, words: usize) {
        self.flush(at, words);
    }
}

impl Hardware for Core {
    type Memory = Self;

    fn memory(&self) -> &Self {
        self
    }

    fn counter(&self) -> Cycles {
        Cycles(self.counter())
    }
}

impl simpler_graph::IdentityMapped for Core {}

impl CoreHardware for Core {
    type Uncached = [AtomicU64];

    fn uncached(&self) -> &[AtomicU64] {
        panic!("the register protocol needs no uncached memory")
    }

    fn physical_id(&self) -> u32 {
        PHYSICAL_ID
    }

    fn command(&self) -> u32 {
        self.command()
    }

    fn report(&self, cond: u32) {
        self.report(cond);
    }

    fn await_write_backs(&self) {
        self.drain_pipes();
        self.barrier();
    }

    fn set_counting(&self, is_on: bool) {
        self.set_counting(is_on);
    }

    fn take_counts(&self) -> Counts {
        let read = |offset| self.read_register(WINDOW + offset as u64);
        Chip::A5.pmu.take(read)
    }

    fn call(&self, call: Call, at: Word) -> simpler::device::Result {
        assert_eq!(call.code, kernel as *const () as u64);
        self.run_kernel(self.load(at + payload::ARGS, Ordering::Relaxed));
        Ok(())
    }
}

extern "C" fn hook(name: *const c_char, a: u64, b: u64) -> u64 {
    // SAFETY: the shim passes a literal.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
    CORE.with(|core| {
        let core = core.get().unwrap();
        let (cluster, lane) = core.layout.run.width().place(core.id);
        match name {
            // Both registers have bits beyond those that count.
            "command" => return u64::from(core.command()) | 1 << 40,
            "core_id" => return u64::from(PHYSICAL_ID) | 1 << 12,
            "counter" => return core.counter(),
            "block_index" => return cluster.into(),
            "block_count" => return CLUSTERS.into(),
            "subblock_id" => return lane.saturating_sub(1).into(),
            "subblock_count" => return 1 + u64::from(lane != 0),
            "control" => return 0,
            "load_register" => return core.read_register(a).into(),
            "set_control" => core.set_counting(a & 1 != 0),
            "set_cond" => core.report(a.try_into().unwrap()),
            "set_sync_base" => core.chip.lock().unwrap().sync_base = Some(a),
            "drain_pipes" => core.drain_pipes(),
            "dcci" if b != 0 => core.flush(Word(0), core.cache.len()),
            "dcci" => core.flush(
                Word::at(DeviceAddr(a), DeviceAddr(core.layout.run.arena)),
                1,
            ),
            _ => core.barrier(),
        }
        0
    })
}

/// `aicore/cce/resident.cpp` for each chip, compiled for this machine. With `SIMPLER_TEST_IMAGES`
/// they are instead those that `build-images.sh` has put in that folder, for the stand-in.
static IMAGES: LazyLock<[Library; 2]> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let build = r#"shim=$0/tests/core_protocol/shim.cpp
        if [ -n "$SIMPLER_TEST_IMAGES" ]; then
            exec c++ -shared -fPIC "$shim" -Wl,--no-as-needed "$SIMPLER_TEST_IMAGES/$1/resident.elf" -o $1.so
        fi
        for unit in cube vec; do
            "$0/tests/fake_cann/compiler/ccec" -c -std=c++17 -Wall --cce-aicore-arch=dav-$2-$unit $3 \
                -DSIMPLER_CHIP=$1 -I "$0/include" "$0/aicore/cce/resident.cpp" -o $unit.o
        done
        c++ -shared -fPIC cube.o vec.o "$shim" -o $1.so"#;
    [["a2a3", "c220", ""], ["a5", "c310", "-DSIMPLER_A5"]].map(|words| {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", build, env!("CARGO_MANIFEST_DIR")])
            .args(words);
        assert!(
            shell
                .env_remove("FAKE_CANN_DEVICE_ARCH")
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        // SAFETY: it has no constructors, and this is the signature of `set_hook`.
        unsafe {
            let image = Library::new(folder.path().join(format!("{}.so", words[0]))).unwrap();
            image
                .get::<extern "C" fn(extern "C" fn(_, _, _) -> _)>(b"set_hook")
                .unwrap()(hook);
            image
        }
    })
});
