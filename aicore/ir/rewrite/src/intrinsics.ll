; The core's instructions, as npu/src/intrinsics.rs names them. Stable Rust cannot declare an
; intrinsic, and its optimiser would not know that these constants must stay constants.
;
; DCCI takes an address, then 0 for its line or 1 for the whole cache. DCCI.DST's 2 is CACHELINE_OUT.
; BARRIER's 6 is PIPE_ALL.

declare void @llvm.hivm.BARRIER(i64)
declare void @llvm.hivm.DCCI(ptr addrspace(1), i64)
declare void @llvm.hivm.DCCI.DST(ptr addrspace(1), i64, i64)
declare void @llvm.hivm.DSB(i64)
declare i64 @llvm.hivm.GET.CTRL()
declare void @llvm.hivm.SET.CTRL(i64)

define internal void @hivm_invalidate_line(ptr addrspace(1) %at) alwaysinline {
  call void @llvm.hivm.DCCI(ptr addrspace(1) %at, i64 0)
  ret void
}

define internal void @hivm_invalidate_cache(ptr addrspace(1) %at) alwaysinline {
  call void @llvm.hivm.DCCI(ptr addrspace(1) %at, i64 1)
  ret void
}

define internal void @hivm_write_back_line(ptr addrspace(1) %at) alwaysinline {
  call void @llvm.hivm.DCCI.DST(ptr addrspace(1) %at, i64 0, i64 2)
  ret void
}

define internal void @hivm_write_back_cache(ptr addrspace(1) %at) alwaysinline {
  call void @llvm.hivm.DCCI.DST(ptr addrspace(1) %at, i64 1, i64 2)
  ret void
}

define internal void @hivm_drain_pipes() alwaysinline {
  call void @llvm.hivm.BARRIER(i64 6)
  ret void
}

define internal void @hivm_barrier() alwaysinline {
  call void @llvm.hivm.DSB(i64 0)
  ret void
}

define internal i64 @hivm_control() alwaysinline {
  %value = call i64 @llvm.hivm.GET.CTRL()
  ret i64 %value
}

define internal void @hivm_set_control(i64 %value) alwaysinline {
  call void @llvm.hivm.SET.CTRL(i64 %value)
  ret void
}
