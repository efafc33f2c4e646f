// Orchestration functions in C. Function 0 is `scale`, and 1 and 2 are `parts` for each kind of core.
#include <assert.h>
#include <stdlib.h>

#include <simpler/orchestration.h>

// Multiplies a box of the matrix by the run's scalar, through every kind of view.
SIMPLER_ORCHESTRATION(views) {
    const uint32_t square[] = {4, 4}, box[] = {2, 4}, at[] = {1, 0}, swapped[] = {1, 0};
    simpler_tensor view = simpler_reshape(&simpler_run_tensor(0), 2, square);
    view = simpler_view(&view, box, at);
    view = simpler_permute(&view, swapped);
    view = simpler_slice(&view, 0, 1, 4, 2);
    simpler_task task = simpler_aiv(0);
    simpler_inout(&task, &view);
    simpler_add_scalar(&task, simpler_run_scalar(0));
    simpler_submit(&task);
}

// Sets element 0 to 7 times 3, as read back from a new output. It then doubles all if that is 21,
// and would negate them if it were not.
SIMPLER_ORCHESTRATION(elements) {
    const uint32_t one[] = {1, 1}, first[] = {0, 0}, square[] = {4, 4};
    const simpler_tensor all = simpler_reshape(&simpler_run_tensor(0), 2, square);
    simpler_tensor seven;
    simpler_begin_scope();
    simpler_task task = simpler_aiv(0);
    simpler_output_filled(&task, &seven, simpler_float(7), 2, one);
    simpler_add_scalar(&task, simpler_float(3));
    simpler_submit(&task);
    simpler_write(&all, first, simpler_read(&seven, first));
    for (int is_equal = 0; is_equal < 2; ++is_equal) {
        task = simpler_aiv(0);
        simpler_inout(&task, &all);
        simpler_add_scalar(&task, simpler_float(is_equal ? 2 : -1));
        simpler_predicate(&task, &seven, is_equal ? SIMPLER_EQ : SIMPLER_NE, simpler_float(21).bits);
        simpler_submit(&task);
    }
    simpler_end_scope();
}

SIMPLER_ORCHESTRATION(mix) {
    simpler_task task = simpler_mix(1, 2, 2);
    simpler_inout(&task, &simpler_run_tensor(0));
    simpler_blocks(&task, 4);
    simpler_submit(&task);
}

// Three tasks: a labelled copy of a task, one whose call ends before the label as in an older library,
// and one that is refused.
SIMPLER_ORCHESTRATION(labels) {
    const simpler_tensor all = simpler_with_label(&simpler_run_tensor(0), "state");
    char text[] = "lm_head\xff";
    simpler_task task = simpler_dummy();
    simpler_inout(&task, &all);
    simpler_label(&task, text);
    simpler_task copy = task;
    text[0] = 'X';
    simpler_label(&task, text);
    simpler_submit(&copy);  // labelled

    uint64_t id;
    copy.call.size = offsetof(simpler_task_call, label);
    SIMPLER_CALL(submit, &copy.call, &id);

    simpler_input(&task, NULL);
    simpler_submit(&task);
}

// Makes the mistake that the run's scalar names.
SIMPLER_ORCHESTRATION(mistake) {
    const simpler_tensor all = simpler_run_tensor(0);
    const uint32_t shape[] = {8}, at[] = {9};
    const uint64_t which = simpler_run_scalar(0).bits;
    simpler_tensor output;
    simpler_task task = which == 0 ? simpler_aiv(77) : which == 1 ? simpler_aic(0) : simpler_aiv(0);
    if (which == 2) simpler_input(&task, &simpler_run_tensor(1));
    if (which == 3) simpler_view(&all, shape, at);
    assert(which != 4);
    if (which == 5) abort();
    if (which == 6) simpler_fail("%d is too %s", 6, "many");
    for (int count = 0; which == 7 && count < 40; ++count) simpler_input(&task, &all);
    if (which == 8) simpler_output(&task, &output, SIMPLER_INT8, 0, shape);
    if (which == 9) simpler_end_scope();
    if (which == 10) simpler_inout(&task, &all);
    if (which == 12) simpler_blocks(&task, 65537);
    if (which == 13) simpler_after(&task, NULL, 7);
    if (which == 14) simpler_input(&task, NULL);
    if (which == 15) simpler_view(&all, NULL, at);
    if (which == 16) simpler_reshape(&all, 2, NULL);
    if (which == 17) simpler_permute(&all, NULL);
    if (which == 18) simpler_output(&task, &output, SIMPLER_INT8, 3, NULL);
    if (which == 19) simpler_predicate(&task, NULL, SIMPLER_EQ, 0);
    if (which == 20) simpler_slice(NULL, 0, 0, 1, 1);
    simpler_submit(&task);  // mistake
}
