//! `out = a * b`, on the scalar unit.
#![no_std]

use simpler_npu::Args;

#[unsafe(no_mangle)]
unsafe extern "C" fn kernel_entry(args: Args) {
    // SAFETY: the workload passes three FLOAT32 vectors of one length.
    unsafe {
        let a = args.tensor::<f32>(0);
        let b = args.tensor::<f32>(1);
        let out = args.tensor::<f32>(2);
        for i in 0..out.length() {
            out.set(i, a.get(i) * b.get(i));
        }
    }
    args.write_back();
}
