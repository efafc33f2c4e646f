// Allocations and copies.
#include "host.h"

namespace fake {

// Neither a program nor the kernel puts anything here, so the host faults on a device address.
constexpr u64 FIRST_ADDRESS = u64{0x10} << 40, END_ADDRESS = u64{0x50} << 40;
static u64 next_address = FIRST_ADDRESS, allocations;

// No address is given out twice, and a gap follows each range.
u64 reserve_addresses(u64 size) {
    u64 address = next_address, span = (size / MIB + 2) * MIB;
    if (span > END_ADDRESS - address) refuse(MEMORY_ALLOCATION, "no device address is left");
    next_address += span;
    return address;
}

void *allocate(u64 size) {
    Device &device = healthy_current();
    if (size > DEVICE_MEMORY - device.allocated) {
        refuse(MEMORY_ALLOCATION, "%lu bytes do not fit in the device's memory", size);
    }
    u64 skew = 64 * ((5 * allocations++ + 1) % 64), pages = reserve_addresses(skew + size);
    ask(device, {Op::Allocate, pages, skew + size});
    device.allocated += size;
    resources().emplace(pages + skew, Resource{Kind::Memory, &device, false, pages, size});
    return reinterpret_cast<void *>(pages + skew);
}

// The start of the allocation of `device` that holds the whole range, or 0.
static u64 allocation_of(const Device &device, u64 address, u64 size) {
    auto after = resources().upper_bound(address);
    if (after == resources().begin()) return 0;
    auto &[start, block] = *std::prev(after);
    bool inside = address - start < block.size && size <= block.size - (address - start);
    return block.kind == Kind::Memory && block.device == &device && inside ? start : 0;
}

void free_memory(const void *pointer) {
    Device &device = current();
    u64 start = bits(pointer);
    require(start && allocation_of(device, start, 1) == start, "no allocation starts there");
    check_release(device, "free");
    Resource block = resources().at(start);
    ask(device, {Op::Unmap, block.address, start - block.address + block.size});
    device.allocated -= block.size;
    resources().erase(start);
}

static void check_side(const Device &device, const void *pointer, u64 size, bool on_device) {
    u64 address = bits(pointer);
    if (!on_device) {
        return require(address && (address < FIRST_ADDRESS || address >= END_ADDRESS),
                       "the host side of the copy is not host memory");
    }
    if (allocation_of(device, address, size)) return;
    refuse(PARAM_INVALID, "no allocation of this device holds %lu bytes at %p", size, pointer);
}

static void check_read_back(Device &device, u64 address) {
    if (!has_unwaited_launch(device)) return;
    u64 live = allocation_of(device, device.core_argument, 1);
    if (allocation_of(device, address, 1) == live || is_poisoned(device)) return;
    violation("read-back before a launch was waited for");
}

void clear(void *to, u64 size) {
    Device &device = current();
    check_side(device, to, size, true);
    ask(device, {Op::Clear, bits(to), size});
}

void copy(void *to, const void *from, u64 size, int kind) {
    Device &device = current();
    bool to_device = kind & 1, from_device = kind & 2;
    check_side(device, to, size, to_device);
    check_side(device, from, size, from_device);
    if (to_device && from_device) {
        string passing(size, 0);
        ask(device, {Op::Read, bits(from), size}, nullptr, passing.data());
        ask(device, {Op::Write, bits(to), size}, passing.data());
    } else if (to_device) {
        ask(device, {Op::Write, bits(to), size}, from);
    } else if (from_device) {
        check_read_back(device, bits(from));
        ask(device, {Op::Read, bits(from), size}, nullptr, to);
    } else {
        memmove(to, from, size);
    }
}

}  // namespace fake
