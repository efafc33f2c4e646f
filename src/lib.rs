//! Task runtime, simulator and profiler for Huawei Ascend NPUs.
