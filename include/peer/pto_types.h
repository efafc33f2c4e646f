// The arguments and results of tasks, under the names that sources written for hw-native-sys/simpler use.
#pragma once

#include <type_traits>

#include "../simpler/orchestration.h"
#include "tensor.h"

namespace simpler::peer {

inline const simpler_tensor *descriptor(const ChipTensor &tensor) {
    return reinterpret_cast<const simpler_tensor *>(&tensor);
}

inline const ChipTensor &chip_tensor(const simpler_tensor &tensor) { return reinterpret_cast<const ChipTensor &>(tensor); }

// The type that a scalar is dumped as. One that has none counts as its bits.
template <typename T>
constexpr simpler_data_type data_type_of() {
    constexpr simpler_data_type integers[2][4] = {
        {SIMPLER_UINT8, SIMPLER_UINT16, SIMPLER_UINT32, SIMPLER_UINT64},
        {SIMPLER_INT8, SIMPLER_INT16, SIMPLER_INT32, SIMPLER_INT64},
    };
    if (std::is_same_v<T, bool>) return SIMPLER_BOOL;
    if (std::is_same_v<T, float>) return SIMPLER_FLOAT32;
    return integers[std::is_integral_v<T> && std::is_signed_v<T>][__builtin_ctz(sizeof(T))];
}

inline simpler_tensor
element(const ChipTensor &tensor, uint32_t rank, const uint32_t *index, simpler_source source) {
    if (rank == tensor.ndims) return simpler_element_at(descriptor(tensor), index, source);
    simpler_fail_at(SIMPLER_STATUS_INVALID_ARGS, source, "%u indices for a tensor of %u dimensions", rank, tensor.ndims);
}

struct TensorRef {
    const ChipTensor &tensor;

    const ChipTensor &ref() const { return tensor; }
};

}  // namespace simpler::peer

// The run's arguments. A reference to this is the table that the entry is called with.
struct ChipTaskArgs {
    ChipTaskArgs() = delete;

    int32_t tensor_count() const { return static_cast<int32_t>(simpler_run_tensor_count()); }
    int32_t scalar_count() const { return static_cast<int32_t>(simpler_run_scalar_count()); }

    simpler::peer::TensorRef tensor(int32_t index, simpler_source source = SIMPLER_CALLER) const {
        const auto &all = simpler_runtime()->tensors;
        return {simpler::peer::chip_tensor(all.start[simpler_index_at("tensor", index, all.len, source)])};
    }

    const uint64_t &scalar(int32_t index, simpler_source source = SIMPLER_CALLER) const {
        const auto &all = simpler_runtime()->scalars;
        return all.start[simpler_index_at("scalar", index, all.len, source)].bits;
    }
};

// An output that the runtime is to allocate.
struct TensorCreateInfo {
    uint32_t shapes[MAX_TENSOR_DIMS] = {};
    uint32_t ndims;
    DataType dtype;
    bool manual_dep;
    bool has_initial_value = false;
    uint64_t initial_value = 0;
    simpler_source source;

    TensorCreateInfo() : TensorCreateInfo(nullptr, 0) {}

    TensorCreateInfo(
        const uint32_t *shape, uint32_t rank, DataType type = DataType::FLOAT32, bool manual = false,
        simpler_source place = SIMPLER_CALLER
    )
        : ndims(rank), dtype(type), manual_dep(manual), source(place) {
        simpler_need_at(shape, rank, "dimensions", place);
        for (uint32_t dim = 0; dim < rank && dim < MAX_TENSOR_DIMS; ++dim) shapes[dim] = shape[dim];
    }

    void copy(const TensorCreateInfo &other) { *this = other; }

    template <typename T = uint64_t>
    void set_initial_value(T value) {
        has_initial_value = true, initial_value = to_u64(value);
    }

    uint64_t buffer_size_bytes() const {
        uint64_t bytes = get_element_size(dtype);
        for (uint32_t dim = 0; dim < ndims && dim < MAX_TENSOR_DIMS; ++dim) bytes *= shapes[dim];
        return bytes;
    }
};

// A submitted task. The runtime keeps its outputs' descriptors for as long as those can be used.
class TaskOutputTensors {
public:
    TaskOutputTensors() = default;
    TaskOutputTensors(uint64_t id, const simpler_tensor *outputs, uint32_t count)
        : id_{id}, outputs_(outputs), count_(count) {}

    PTO2TaskId task_id() const { return id_; }
    uint32_t size() const { return count_; }
    bool empty() const { return count_ == 0; }

    const ChipTensor &get_ref(uint32_t index, simpler_source source = SIMPLER_CALLER) const {
        const simpler_tensor &output = outputs_[simpler_index_at("output", index, count_, source)];
        if (output.creator == id_.raw) return simpler::peer::chip_tensor(output);
        simpler_fail_at(SIMPLER_STATUS_INVALID_ARGS, source, "an output is used after its scope ended, and its bytes have been given to another output");
    }

private:
    PTO2TaskId id_ = PTO2TaskId::invalid();
    const simpler_tensor *outputs_ = nullptr;
    uint32_t count_ = 0;
};

constexpr int32_t INVALID_KERNEL_ID = -1;

struct MixedKernels {
    int32_t aic_kernel_id = INVALID_KERNEL_ID;
    int32_t aiv0_kernel_id = INVALID_KERNEL_ID;
    int32_t aiv1_kernel_id = INVALID_KERNEL_ID;
};

enum class PredicateOp : uint8_t { NONE, EQ = SIMPLER_EQ, NE, GT, LT, GE, LE };

struct CorePredicateOperand {
    const ChipTensor *tensor = nullptr;
    uint32_t ndims = 0;
    uint32_t indices[MAX_TENSOR_DIMS] = {};
};

struct CoreTaskPredicate {
    CorePredicateOperand operand;
    PredicateOp op = PredicateOp::NONE;
    int64_t target = 0;
};

// Every edge orders its tasks, and none keeps a producer's outputs: their scope and their users do.
enum DepFlags : uint8_t { DEP_NONE, DEP_WAIT, DEP_RETAIN };

constexpr DepFlags operator|(DepFlags a, DepFlags b) { return static_cast<DepFlags>(+a | +b); }
constexpr DepFlags operator&(DepFlags a, DepFlags b) { return static_cast<DepFlags>(+a & +b); }

constexpr int MAX_TENSOR_ARGS = SIMPLER_MAX_TASK_TENSORS;
constexpr int MAX_SCALAR_ARGS = SIMPLER_MAX_TASK_SCALARS;

struct PTO2LaunchSpec {
    int64_t blocks = 1;
    bool sync_start = false;

    int16_t block_num() const { return static_cast<int16_t>(blocks); }
    void set_block_num(int64_t count) { blocks = count; }
#ifdef SIMPLER_A5
    int16_t core_num() const { return block_num(); }
    void set_core_num(int64_t count) { blocks = count; }
#endif
    bool require_sync_start() const { return sync_start; }
    void set_require_sync_start(bool value) { sync_start = value; }
};

// A task's arguments. It points to its tensors and dependencies, so those must last until it is submitted.
class CoreTaskArgs {
public:
    PTO2LaunchSpec launch_spec;
    // A mistake fails the run when the task is submitted.
    static constexpr bool has_error = false;
    static constexpr const char *error_msg = nullptr;

    CoreTaskArgs() { reset(); }

    void reset() { task_.call = {}, launch_spec = {}, predicate_ = {}; }
    void clear() { reset(); }

    template <typename... Tensors>
    void add_input(Tensors &...tensors) {
        (add(SIMPLER_ACCESS_INPUT, tensors), ...);
    }

    template <typename... Tensors>
    void add_inout(Tensors &...tensors) {
        (add(SIMPLER_ACCESS_INOUT, tensors), ...);
    }

    template <typename... Tensors>
    void add_no_dep(Tensors &...tensors) {
        (add(SIMPLER_ACCESS_NO_DEP, tensors), ...);
    }

    // Each is a ChipTensor to overwrite, or a TensorCreateInfo to allocate.
    template <typename... Outputs>
    void add_output(Outputs &...outputs) {
        (add_written(outputs), ...);
    }

    template <typename... Values>
    void add_scalar(const Values &...values) {
        ((simpler_add_scalar(&task_, {to_u64(values), simpler::peer::data_type_of<Values>()}),
          variables_[task_.call.scalars.len - 1] = &values),
         ...);
    }

    void add_scalars(const uint64_t *values, int count) {
        simpler_need(values, count, "scalars");
        for (int index = 0; index < count; ++index) add_scalar(values[index]);
    }

    void add_scalars_i32(const int32_t *values, int count) {
        simpler_need(values, count, "scalars");
        for (int index = 0; index < count; ++index) add_scalar(values[index]);
    }

    void copy_scalars_from(const CoreTaskArgs &other, int first, int count, simpler_source source = SIMPLER_CALLER) {
        for (int index = first; index < first + count; ++index) {
            simpler_add_scalar(&task_, other.task_.scalars[simpler_index_at("scalar", index, other.scalar_count(), source)]);
            variables_[task_.call.scalars.len - 1] = nullptr;
        }
    }

    int32_t tensor_count() const { return static_cast<int32_t>(task_.call.tensors.len); }
    int32_t scalar_count() const { return static_cast<int32_t>(task_.call.scalars.len); }

    simpler::peer::TensorRef tensor(int32_t index, simpler_source source = SIMPLER_CALLER) const {
        const simpler_task_tensor &added = task_.tensors[simpler_index_at("tensor", index, tensor_count(), source)];
        if (added.access != SIMPLER_ACCESS_OUTPUT) return {simpler::peer::chip_tensor(*added.tensor)};
        simpler_fail_at(SIMPLER_STATUS_INVALID_ARGS, source, "tensor %d is an output that is yet to be allocated", index);
    }

    const uint64_t &scalar(int32_t index, simpler_source source = SIMPLER_CALLER) const {
        return task_.scalars[simpler_index_at("scalar", index, scalar_count(), source)].bits;
    }

    void set_dependencies(const PTO2TaskId *ids, uint32_t count) {
        simpler_after(&task_, reinterpret_cast<const uint64_t *>(ids), count);
    }

    void set_dependencies_with_kinds(const PTO2TaskId *ids, const DepFlags *, uint32_t count) {
        set_dependencies(ids, count);
    }

    uint32_t explicit_dep_count() const { return static_cast<uint32_t>(task_.call.after.len); }

    PTO2TaskId explicit_dep(uint32_t index, simpler_source source = SIMPLER_CALLER) const {
        simpler_need_at(task_.call.after.start, explicit_dep_count(), "dependencies", source);
        return {task_.call.after.start[simpler_index_at("dependency", index, explicit_dep_count(), source)]};
    }

    const CoreTaskPredicate &predicate() const { return predicate_; }
    bool allow_early_resolve() const { return task_.call.early_resolve; }
    int32_t task_timing_slot() const { return task_.call.timing_slot - 1; }

    void set_predicate(const CoreTaskPredicate &predicate) { predicate_ = predicate; }
    void set_allow_early_resolve(bool value = true) { task_.call.early_resolve = value; }
    void set_task_timing_slot(int32_t slot) { simpler_timing_slot(&task_, slot); }
    // Our addition, as simpler_label.
    void set_label(const char *label) { simpler_label(&task_, label); }

    // Marks arguments for the args dump: the objects that were added, or with none named all so far.
    template <typename... Arguments>
    void dump(const Arguments &...arguments) {
        const auto is_named = [&](const void *added) { return sizeof...(arguments) == 0 || ((added == &arguments) || ...); };
        for (int32_t index = 0; index < tensor_count(); ++index) {
            if (is_named(task_.tensors[index].tensor)) simpler_dump_tensor(&task_, index);
        }
        for (int32_t index = 0; index < scalar_count(); ++index) {
            if (is_named(variables_[index])) simpler_dump_scalar(&task_, index);
        }
    }

    TaskOutputTensors submit(const MixedKernels &kernels, int64_t blocks, simpler_source source) const;

private:
    void add(simpler_access access, const ChipTensor &tensor) {
        simpler_add(&task_, access, simpler::peer::descriptor(tensor));
    }

    void add_written(const ChipTensor &tensor) { add(SIMPLER_ACCESS_OUTPUT_EXISTING, tensor); }

    // Until it is submitted, a new output's place holds the address of its TensorCreateInfo.
    void add_written(const TensorCreateInfo &info) {
        simpler_add(&task_, SIMPLER_ACCESS_OUTPUT, reinterpret_cast<const simpler_tensor *>(&info));
    }

    simpler_task task_;
    CoreTaskPredicate predicate_;
    // Where each scalar was copied from.
    const void *variables_[SIMPLER_MAX_TASK_SCALARS + 1];
};

__attribute__((noinline)) inline TaskOutputTensors
CoreTaskArgs::submit(const MixedKernels &kernels, int64_t blocks, simpler_source source) const {
    simpler_task task = task_;
    simpler_set_kernels(&task.call, kernels.aic_kernel_id, kernels.aiv0_kernel_id, kernels.aiv1_kernel_id);
    simpler_blocks(&task, blocks);
    task.call.sync_start = launch_spec.sync_start;

    simpler_tensor element;
    if (const auto &[tensor, rank, index] = predicate_.operand; predicate_.op != PredicateOp::NONE) {
        if (!tensor) simpler_fail_at(SIMPLER_STATUS_INVALID_ARGS, source, "a predicate has no tensor");
        element = simpler::peer::element(*tensor, rank, index, source);
        simpler_predicate(&task, &element, static_cast<simpler_comparison>(predicate_.op), predicate_.target);
    }

    const TensorCreateInfo *infos[SIMPLER_MAX_TASK_TENSORS + 1];
    uint32_t count = 0;
    for (int32_t index = 0; index < tensor_count(); ++index) count += task.tensors[index].access == SIMPLER_ACCESS_OUTPUT;
    simpler_tensor *outputs = count == 0 ? nullptr : simpler_runtime()->keep(simpler_current->runtime, count);
    if (count != 0 && !outputs) simpler_fail_at(SIMPLER_STATUS_FATAL, source, "no memory is left to describe an output");
    for (uint32_t index = 0, output = 0; output < count; ++index) {
        simpler_task_tensor &added = task.tensors[index];
        if (added.access != SIMPLER_ACCESS_OUTPUT) continue;
        const TensorCreateInfo &info = *(infos[output] = reinterpret_cast<const TensorCreateInfo *>(added.tensor));
        simpler_ask_for(&outputs[output], static_cast<uint8_t>(info.dtype), info.ndims, info.shapes);
        added = {&outputs[output++], SIMPLER_ACCESS_OUTPUT, info.has_initial_value, info.initial_value};
    }

    const uint64_t id = simpler_submit_at(&task, source);
    for (uint32_t output = 0; output < count; ++output) outputs[output].manual_dep = infos[output]->manual_dep;
    return {id, outputs, count};
}

// A sub-graph's arguments.
using GraphTaskArgs = CoreTaskArgs;
