// The tensor descriptor, under the names that sources written for hw-native-sys/simpler use.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../simpler/abi.h"

#if defined(__CCE__) || defined(__CCE_AICORE__)
#include "../simpler/kernel.h"
#define PTO_DEVICE_FUNC __aicore__
#else
#include "../simpler/shim.h"
#define PTO_DEVICE_FUNC
#define SIMPLER_PEER_ON_CPU 1
// As a default argument, the caller's place in the source.
#define SIMPLER_CALLER simpler_source_at(__builtin_FILE(), __builtin_LINE())
#endif

constexpr int MAX_TENSOR_DIMS = 5;

#define SIMPLER_EACH(name, size) name = SIMPLER_##name,
enum class DataType : uint8_t { SIMPLER_DATA_TYPES(SIMPLER_EACH) };
#undef SIMPLER_EACH

#ifdef SIMPLER_PEER_ON_CPU
// 0 for a code that is no type.
inline uint64_t get_element_size(DataType type) {
#define SIMPLER_EACH(name, size) type == DataType::name ? size:
    return SIMPLER_DATA_TYPES(SIMPLER_EACH) 0;
#undef SIMPLER_EACH
}

inline const char *get_dtype_name(DataType type) {
#define SIMPLER_EACH(name, size) type == DataType::name ? #name:
    return SIMPLER_DATA_TYPES(SIMPLER_EACH) "UNKNOWN";
#undef SIMPLER_EACH
}
#endif

enum class AddressSpace : uint8_t { HOST, DEVICE };

struct PTO2TaskId {
    uint64_t raw;

    static constexpr PTO2TaskId make(uint8_t ring, uint32_t local) { return {uint64_t{ring} << 32 | local}; }
    static constexpr PTO2TaskId invalid() { return {UINT64_MAX}; }
    constexpr bool is_valid() const { return raw != UINT64_MAX; }
    constexpr bool is_invalid() const { return !is_valid(); }
    constexpr uint8_t ring() const { return static_cast<uint8_t>(raw >> 32); }
    constexpr uint32_t local() const { return static_cast<uint32_t>(raw); }
    constexpr bool operator==(PTO2TaskId other) const { return raw == other.raw; }
    constexpr bool operator!=(PTO2TaskId other) const { return raw != other.raw; }
};

// The same bytes as a simpler_tensor.
struct __attribute__((may_alias)) ChipTensor {
    struct {
        uint64_t addr;
        uint64_t size;
    } buffer;
    PTO2TaskId owner_task_id;
    uint64_t start_offset;
    int32_t version;
    uint32_t ndims;
    DataType dtype;
    bool manual_dep;
    bool is_contiguous;
    AddressSpace address_space;
    uint32_t shapes[MAX_TENSOR_DIMS];
    uint64_t extent_elem_cache;
    uint32_t strides[MAX_TENSOR_DIMS];
    uint8_t reserved[36];

#ifdef SIMPLER_PEER_ON_CPU
    // The start of the whole buffer, and not of the view.
    template <typename T>
    T *data_as() const {
        return reinterpret_cast<T *>(buffer.addr);
    }

    uint64_t extent_elem() const { return extent_elem_cache; }

    uint64_t numel() const {
        uint64_t count = 1;
        for (uint32_t dim = 0; dim < ndims; ++dim) count *= shapes[dim];
        return count;
    }

    uint64_t nbytes() const { return numel() * get_element_size(dtype); }
    bool is_device_memory() const { return address_space == AddressSpace::DEVICE; }
    void copy(const ChipTensor &other) { *this = other; }
    void init_from(const ChipTensor &other) { *this = other; }

    // In elements, from the start of the whole buffer.
    uint64_t compute_flat_offset(const uint32_t *index, uint32_t rank) const {
        simpler_need(index, rank, "indices");
        uint64_t offset = start_offset;
        for (uint32_t dim = 0; dim < rank && dim < ndims; ++dim) offset += uint64_t{index[dim]} * strides[dim];
        return offset;
    }

    bool valid_transpose(uint32_t a, uint32_t b) const { return a < ndims && b < ndims; }

    bool valid_reshape(const uint32_t *shape, uint32_t rank) const {
        simpler_need(shape, rank, "dimensions");
        uint64_t count = 1;
        for (uint32_t dim = 0; dim < rank; ++dim) count *= shape[dim];
        return count == numel();
    }

    // For an orchestration. They are defined in pto_orchestration_api.h.
    ChipTensor view(const uint32_t *shape, const uint32_t *offset, bool manual = false, simpler_source = SIMPLER_CALLER)
        const;
    ChipTensor slice(
        uint32_t dim, uint32_t start, uint32_t end, uint32_t step = 1, bool manual = false,
        simpler_source = SIMPLER_CALLER
    ) const;
    ChipTensor transpose(uint32_t a, uint32_t b, bool manual = false, simpler_source = SIMPLER_CALLER) const;
    ChipTensor permute(const uint32_t *order, bool manual = false, simpler_source = SIMPLER_CALLER) const;
    ChipTensor reshape(const uint32_t *shape, uint32_t rank, bool manual = false, simpler_source = SIMPLER_CALLER) const;
    // Our addition, as simpler_with_label.
    ChipTensor with_label(const char *label) const;
#endif
};

#define SIMPLER_SAME(ours, theirs) SIMPLER_CHECK(offsetof(simpler_tensor, ours) == offsetof(ChipTensor, theirs))
SIMPLER_SAME(creator, owner_task_id);
SIMPLER_SAME(start_offset, start_offset);
SIMPLER_SAME(rank, ndims);
SIMPLER_SAME(data_type, dtype);
SIMPLER_SAME(manual_dep, manual_dep);
SIMPLER_SAME(is_contiguous, is_contiguous);
SIMPLER_SAME(shape, shapes);
SIMPLER_SAME(extent, extent_elem_cache);
SIMPLER_SAME(strides, strides);
SIMPLER_CHECK(sizeof(ChipTensor) == sizeof(simpler_tensor));
#undef SIMPLER_SAME

// A scalar's bits, zero-extended, and back.
template <typename T>
PTO_DEVICE_FUNC inline uint64_t to_u64(T value) {
    static_assert(sizeof(T) <= sizeof(uint64_t), "a scalar has at most 8 bytes");
    union {
        uint64_t bits;
        T typed;
    } scalar = {0};
    scalar.typed = value;
    return scalar.bits;
}

template <typename T>
PTO_DEVICE_FUNC inline T from_u64(uint64_t bits) {
    static_assert(sizeof(T) <= sizeof(uint64_t), "a scalar has at most 8 bytes");
    const union {
        uint64_t bits;
        T typed;
    } scalar = {bits};
    return scalar.typed;
}
