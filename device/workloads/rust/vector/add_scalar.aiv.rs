//! `out = a + addend`, on the scalar unit.
#![no_std]

use simpler_npu::Args;

#[unsafe(no_mangle)]
unsafe extern "C" fn kernel_entry(args: Args) {
    // SAFETY: the workload passes two FLOAT32 vectors of one length, and an `f32`.
    unsafe {
        let a = args.tensor::<f32>(0);
        let out = args.tensor::<f32>(1);
        let addend = args.scalar::<f32>(2);
        for i in 0..out.length() {
            out.set(i, a.get(i) + addend);
        }
    }
    args.write_back();
}
