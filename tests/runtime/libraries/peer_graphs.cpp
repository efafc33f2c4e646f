// Orchestration functions in the peer's API. Function 0 is peer_kernel.cpp.
#include <stdexcept>

#include "pto_orchestration_api.h"

static TaskOutputTensors add(const ChipTensor &from, const ChipTensor *to, float amount) {
    const TensorCreateInfo like(from.shapes, from.ndims, from.dtype);
    CoreTaskArgs args;
    args.add_input(from);
    to ? args.add_inout(*to) : args.add_output(like);
    args.add_scalar(amount, 0);
    return rt_submit_aiv_task(0, args);
}

static void layer(const GraphTaskArgs &args, int times) {
    const int32_t no_mistake = 0;
    CoreTaskArgs task;
    task.add_input(args.tensor(0).ref());
    task.add_inout(args.tensor(0).ref());
    task.copy_scalars_from(args, 1, 1);
    task.add_scalars_i32(&no_mistake, 1);
    for (int time = 0; time < times; ++time) rt_submit_aiv_task(0, task);
}

extern "C" {

PTO2OrchestrationConfig aicpu_orchestration_config(const ChipTaskArgs &) { return {2}; }

// A labelled task, and one that is refused.
void labels(const ChipTaskArgs &run) {
    const ChipTensor all = run.tensor(0).ref().with_label("state");
    CoreTaskArgs args;
    args.add_inout(all);
    args.set_label(std::string("lm_head\xff").c_str());
    rt_submit_dummy_task(args);  // labelled
    args.reset();
    rt_submit_dummy_task(args);
    args.set_label("Xm_head\xff");
    rt_submit_aiv_task(77, args);
}

// Adds 600 to row 0 of the 4 by 4 matrix, 6 to row 1 and 5 to row 2. Row 3 becomes 0.5 + row 3's first.
void aicpu_orchestration_entry(const ChipTaskArgs &run) {
    const uint32_t square[] = {4, 4}, row[] = {1, 4}, starts[4][2] = {{0, 0}, {1, 0}, {2, 0}, {3, 0}};
    const ChipTensor matrix = make_tensor_external(run.tensor(0).ref().data_as<void>(), square, 2);
    const ChipTensor rows[] = {
        matrix.view(row, starts[0]), matrix.slice(0, 1, 2), matrix.transpose(0, 1).slice(1, 2, 3).transpose(1, 0),
        matrix.view(row, starts[3]),
    };
    const uint32_t by_column[] = {1, 4};
    const ChipTensor columns = make_tensor_strided(matrix.data_as<void>(), square, by_column, 2);
    const ChipTensor turned = matrix.transpose(0, 1);
    always_assert(memcmp(&columns, &turned, offsetof(ChipTensor, reserved)) == 0);
    always_assert(columns.compute_flat_offset(starts[3], 2) == 3);
    PTO2_SCOPE() {
        // A reference to an output outlives its TaskOutputTensors, and any number of later ones.
        const ChipTensor *first = &add(rows[0], nullptr, 600).get_ref(0);
        for (int task = 0; task < 300; ++task) add(*first, nullptr, 1);
        add(*first, &rows[0], 0);
    }

    GraphTaskArgs boundary;
    boundary.add_inout(rows[1]);
    boundary.add_scalar(-1.0f, 1.0f);
    rt_submit_graph(&layer, boundary, 2);
    rt_submit_graph(GRAPH_KEY("layer"), &layer, boundary, 4);

    PTO2_SCOPE(PTO2ScopeMode::MANUAL) {
        PTO2TaskId last = PTO2TaskId::invalid();
        for (int task = 0; task < 5; ++task) {
            CoreTaskArgsWithDeps<1> args;
            if (last.is_valid()) args.add_dep(last);
            args.add_input(rows[2]);
            args.add_output(rows[2]);
            args.add_scalar(1.0f, 0);
            last = rt_submit_aiv_task(0, args).task_id();
        }
    }

    PTO2_SCOPE_GUARD();
    TensorCreateInfo halves(row, 2);
    halves.set_initial_value(0.5f);
    const TaskOutputTensors made = alloc_tensors(halves, halves);
    add(made.get_ref(1), &rows[3], get_tensor_data<float>(matrix, 2, starts[3]));
}

// Makes the mistake that the run's scalar names, or has the kernel make it.
void mistake(const ChipTaskArgs &run) {
    const ChipTensor &all = run.tensor(0).ref();
    const uint64_t which = run.scalar(0);
    PTO2_SCOPE_GUARD();
    if (which == 0) throw std::runtime_error("no plan");
    if (which == 1) rt_report_fatal(PTO2_ERROR_INVALID_ARGS, "case %d", 1);
    always_assert(which != 2);
    CoreTaskArgs args;
    if (which == 3) args.set_dependencies(nullptr, 2);
    if (which == 9) args.add_scalars(nullptr, 3);
    if (which == 10) args.add_scalars_i32(nullptr, 4);
    if (which == 11) TensorCreateInfo(nullptr, 2);
    if (which == 12) alloc_tensors(static_cast<const TensorCreateInfo *>(nullptr), 5u);
    if (which == 13) make_tensor_strided(all.data_as<void>(), all.shapes, nullptr, 1);
    if (which == 14) make_tensor_external(all.data_as<void>(), nullptr, 3);
    if (which == 15) get_tensor_data<float>(all, 1, nullptr);
    if (which == 17) get_tensor_data<float>(make_tensor_external(nullptr, all.shapes, 1), 1, all.strides);
    if (which == 16) all.valid_reshape(nullptr, 4);
    args.add_input(all);
    if (which != 4 && which != 5) args.add_inout(all);
    if (which != 4) args.add_scalar(1.0f, which);
    rt_submit_aiv_task(0, args);
}

// Adds 2000 to all, a layer at a time. Each layer's result is reached through a reference that was
// taken in its scope, and every other time through its bare address.
void layers(const ChipTaskArgs &run) {
    const ChipTensor &all = run.tensor(0).ref();
    const ChipTensor *state = &all;
    const ChipTensor *reference = nullptr;
    TaskOutputTensors first;
    for (int layer = 0; layer < 2000; ++layer) {
        PTO2_SCOPE() {
            const ChipTensor bare = make_tensor_external(state->data_as<void>(), state->shapes, 1);
            const TaskOutputTensors made = add(layer % 2 ? bare : *state, nullptr, 1);
            state = &made.get_ref(0);
            if (layer == 0) first = made, reference = state;
        }
    }
    add(run.scalar(0) == 2 ? *reference : run.scalar(0) ? first.get_ref(0) : *state, &all, 0);
}

// Adds 1 to all, and then 2 to its second half under another name.
void alias(const ChipTaskArgs &run) {
    const ChipTensor &all = run.tensor(0).ref();
    const uint32_t half[] = {8};
    const ChipTensor second = make_tensor_external(all.data_as<float>() + 8, half, 1);
    ChipTensor copy = all;
    for (int step = 0; step < 20; ++step) copy = add(copy, nullptr, step == 0).get_ref(0);
    add(copy, &all, 0);
    add(second, &second, 2);
}

// Waits in a loop of its own for a task's result, and then adds that to all.
void poll(const ChipTaskArgs &run) {
    const ChipTensor &all = run.tensor(0).ref();
    add(all, &all, 3);
    const volatile float *first = all.data_as<float>();
    while (*first == 0 && !rt_is_fatal()) SPIN_WAIT_HINT();
    add(all, &all, *first);
}
}
