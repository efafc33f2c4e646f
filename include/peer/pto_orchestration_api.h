// The orchestration API of hw-native-sys/simpler at 6ebaf771, over simpler/orchestration.h.
// A call that fails the run does not return: it unwinds to the runtime.
#pragma once

// Sources count on getting these from here.
#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "pto_runtime_status.h"
#include "pto_types.h"

// Has the loader look for a config function beside the entry.
extern "C" {
SIMPLER_EXPORT uint32_t SIMPLER_PEER_HEADERS = 1;
}

#define PTO2_ORCHESTRATION_CONFIG_DEFINED
struct PTO2OrchestrationConfig {
    int32_t expected_arg_count;
};

// ---- Errors and the log

#define rt_report_fatal(status, ...) simpler_fail_at(status, SIMPLER_HERE, __VA_ARGS__)
#define always_assert(claim) ((claim) ? void() : simpler_fail("an assertion failed: %s", #claim))
#define debug_assert(claim) always_assert(claim)

#define LOG_ERROR(...) simpler_log(SIMPLER_LOG_ERROR, __VA_ARGS__)
#define LOG_WARN(...) simpler_log(SIMPLER_LOG_WARN, __VA_ARGS__)
#define LOG_TIMING(...) simpler_log(SIMPLER_LOG_INFO, __VA_ARGS__)
#define LOG_INFO(...) simpler_log(SIMPLER_LOG_INFO, __VA_ARGS__)
#define LOG_DEBUG(...) simpler_log(SIMPLER_LOG_DEBUG, __VA_ARGS__)

// It also lets the simulator's cores move, since loops that wait for them call it.
inline bool rt_is_fatal() { return simpler_runtime()->pause(simpler_current->runtime) != 0; }
#define SPIN_WAIT_HINT() simpler_check(rt_is_fatal())

// The runtime sees the end when the entry returns.
inline void rt_orchestration_done() {}

// ---- Tensors

namespace simpler::peer {

inline ChipTensor flagged(simpler_tensor view, bool manual) {
    view.manual_dep = manual;
    return chip_tensor(view);
}

}  // namespace simpler::peer

inline ChipTensor
ChipTensor::view(const uint32_t *shape, const uint32_t *offset, bool manual, simpler_source source) const {
    return simpler::peer::flagged(simpler_view_at(simpler::peer::descriptor(*this), shape, offset, source), manual);
}

inline ChipTensor
ChipTensor::slice(uint32_t dim, uint32_t start, uint32_t end, uint32_t step, bool manual, simpler_source source) const {
    const simpler_tensor view = simpler_slice_at(simpler::peer::descriptor(*this), dim, start, end, step, source);
    return simpler::peer::flagged(view, manual);
}

inline ChipTensor ChipTensor::permute(const uint32_t *order, bool manual, simpler_source source) const {
    return simpler::peer::flagged(simpler_permute_at(simpler::peer::descriptor(*this), order, source), manual);
}

inline ChipTensor ChipTensor::transpose(uint32_t a, uint32_t b, bool manual, simpler_source source) const {
    const uint32_t rank = ndims < MAX_TENSOR_DIMS ? ndims : MAX_TENSOR_DIMS;
    uint32_t order[MAX_TENSOR_DIMS] = {0, 1, 2, 3, 4};
    order[simpler_index_at("dimension", a, rank, source)] = b;
    order[simpler_index_at("dimension", b, rank, source)] = a;
    return permute(order, manual, source);
}

inline ChipTensor ChipTensor::reshape(const uint32_t *shape, uint32_t rank, bool manual, simpler_source source) const {
    return simpler::peer::flagged(simpler_reshape_at(simpler::peer::descriptor(*this), rank, shape, source), manual);
}

inline ChipTensor ChipTensor::with_label(const char *label) const {
    return simpler::peer::chip_tensor(simpler_with_label(simpler::peer::descriptor(*this), label));
}

// A row-major tensor at a device address.
inline ChipTensor make_tensor_external(
    const void *address, const uint32_t *shape, uint32_t rank, DataType type = DataType::FLOAT32, bool manual = false,
    int32_t version = 0, AddressSpace space = AddressSpace::HOST, simpler_source source = SIMPLER_CALLER
) {
    simpler_tensor buffer = {};
    buffer.buffer_addr = reinterpret_cast<uint64_t>(address), buffer.data_type = static_cast<uint8_t>(type);
    SIMPLER_CALL(describe, &buffer, (simpler_axes{shape, rank}), &source);
    ChipTensor tensor = simpler::peer::flagged(buffer, manual);
    tensor.version = version, tensor.address_space = space;
    return tensor;
}

// The same with `strides`, in elements. Its buffer ends with its last element.
inline ChipTensor make_tensor_strided(
    const void *address, const uint32_t *shape, const uint32_t *strides, uint32_t rank,
    DataType type = DataType::FLOAT32, bool manual = false, int32_t version = 0,
    AddressSpace space = AddressSpace::HOST, simpler_source source = SIMPLER_CALLER
) {
    ChipTensor tensor = make_tensor_external(address, shape, rank, type, manual, version, space, source);
    simpler_need_at(strides, rank, "strides", source);
    if (tensor.numel() == 0) return tensor;
    tensor.extent_elem_cache = 1;
    for (uint32_t dim = 0; dim < rank; ++dim) {
        tensor.is_contiguous &= shape[dim] == 1 || strides[dim] == tensor.strides[dim];
        tensor.strides[dim] = strides[dim];
        tensor.extent_elem_cache += uint64_t{shape[dim] - 1} * strides[dim];
    }
    tensor.buffer.size = tensor.extent_elem_cache * get_element_size(type);
    return tensor;
}

inline void init_tensor_from_create_info(ChipTensor &tensor, const TensorCreateInfo &info, void *address, uint64_t bytes) {
    tensor = make_tensor_external(address, info.shapes, info.ndims, info.dtype, info.manual_dep, 0, {}, info.source);
    tensor.buffer.size = bytes;
}

template <typename T = uint64_t>
T get_tensor_data(const ChipTensor &tensor, uint32_t rank, const uint32_t *index, simpler_source source = SIMPLER_CALLER) {
    const simpler_tensor element = simpler::peer::element(tensor, rank, index, source);
    uint64_t bits = 0;
    SIMPLER_CALL(read, &element, &source, &bits);
    return from_u64<T>(bits);
}

template <typename T = uint64_t>
void set_tensor_data(
    const ChipTensor &tensor, uint32_t rank, const uint32_t *index, T value, simpler_source source = SIMPLER_CALLER
) {
    const simpler_tensor element = simpler::peer::element(tensor, rank, index, source);
    SIMPLER_CALL(write, &element, &source, to_u64(value));
}

// ---- Tasks

inline int32_t rt_available_cluster_count() { return static_cast<int32_t>(simpler_clusters()); }
inline int32_t rt_available_aiv_count() { return 2 * rt_available_cluster_count(); }

inline TaskOutputTensors
rt_submit_task(const MixedKernels &kernels, const CoreTaskArgs &args, simpler_source source = SIMPLER_CALLER) {
    if (kernels.aic_kernel_id == -1 && kernels.aiv0_kernel_id == -1 && kernels.aiv1_kernel_id == -1) {
        simpler_fail_at(SIMPLER_STATUS_INVALID_ARGS, source, "a task needs a kernel; one without any is a dummy");
    }
    return args.submit(kernels, args.launch_spec.blocks, source);
}

inline TaskOutputTensors rt_submit_aic_task(int32_t id, const CoreTaskArgs &args, simpler_source source = SIMPLER_CALLER) {
    return rt_submit_task({id, -1, -1}, args, source);
}

inline TaskOutputTensors rt_submit_aiv_task(int32_t id, const CoreTaskArgs &args, simpler_source source = SIMPLER_CALLER) {
    return rt_submit_task({-1, id, -1}, args, source);
}

inline TaskOutputTensors rt_submit_dummy_task(const CoreTaskArgs &args, simpler_source source = SIMPLER_CALLER) {
    return args.submit({}, 1, source);
}

inline TaskOutputTensors alloc_tensors(const CoreTaskArgs &args, simpler_source source = SIMPLER_CALLER) {
    return args.submit({}, 0, source);
}

inline TaskOutputTensors
alloc_tensors(const TensorCreateInfo *infos, uint32_t count, simpler_source source = SIMPLER_CALLER) {
    simpler_need_at(infos, count, "outputs", source);
    CoreTaskArgs args;
    for (uint32_t index = 0; index < count; ++index) args.add_output(infos[index]);
    return alloc_tensors(args, source);
}

template <typename... Infos>
TaskOutputTensors alloc_tensors(const TensorCreateInfo &first, const Infos &...others) {
    CoreTaskArgs args;
    args.add_output(first, others...);
    return alloc_tensors(args, first.source);
}

// ---- Sub-graphs. Nothing is recorded or replayed: each use submits the sub-graph's tasks.

using GraphFunction = void (*)(const GraphTaskArgs &);

struct GraphSubmitResult {
    bool execute_block = true;
    bool recording = false;
    PTO2TaskId task_id = PTO2TaskId::invalid();
};

// No key is looked up, so any will do.
constexpr uint64_t GRAPH_KEY(const char *) { return 0; }

template <typename Graph, typename... Settings>
GraphSubmitResult rt_submit_graph(Graph graph, const GraphTaskArgs &args, Settings... settings) {
    graph(args, settings...);
    return {};
}

template <typename Graph, typename... Settings>
GraphSubmitResult rt_submit_graph(uint64_t /* key */, Graph graph, const GraphTaskArgs &args, Settings... settings) {
    return rt_submit_graph(graph, args, settings...);
}

// ---- Scopes

enum class PTO2ScopeMode : uint8_t { AUTO, MANUAL };

inline void rt_scope_begin(PTO2ScopeMode mode = PTO2ScopeMode::AUTO, simpler_source source = SIMPLER_CALLER) {
    simpler_begin_scope_at(mode == PTO2ScopeMode::MANUAL, source);
}

inline void rt_scope_end() { simpler_end_scope(); }

struct PTO2ScopeGuard {
    explicit PTO2ScopeGuard(PTO2ScopeMode mode = PTO2ScopeMode::AUTO, simpler_source source = SIMPLER_CALLER) {
        rt_scope_begin(mode, source);
    }
    PTO2ScopeGuard(const PTO2ScopeGuard &) = delete;
    ~PTO2ScopeGuard() { rt_scope_end(); }
};

#define SIMPLER_JOIN(a, b) a##b
#define SIMPLER_GUARD_NAME(number) SIMPLER_JOIN(simpler_scope_, number)
// A scope from here to the end of the block.
#define PTO2_SCOPE_GUARD(...) PTO2ScopeGuard SIMPLER_GUARD_NAME(__COUNTER__){__VA_ARGS__}
// A scope around the statement that follows.
#define PTO2_SCOPE(...) if (PTO2_SCOPE_GUARD(__VA_ARGS__); true)

#include "pto_arg_with_deps.h"
