// Checks which of its instructions a timing-only run does. It gets eight sevens, and weights.
#include <assert.h>
#include <string.h>

#include <simpler/tiles.h>

static simpler_operand tile(void *data, uint8_t type) {
    return (simpler_operand){SIMPLER_OPERAND_TILE,
                             .tile = {(uintptr_t)data, 0, 0, 32, 1, 8, 1, 8, 1, 1, {type, 4}, SIMPLER_UB, true, true}};
}

static simpler_operand global(void *data, uint8_t type) {
    return (simpler_operand){SIMPLER_OPERAND_GLOBAL, .global = {(uintptr_t)data, {1, 1, 1, 1, 8}, {8, 8, 8, 8, 1}, {type, 4}}};
}

// The simulator may do no such instruction itself, so one that it calls done has been skipped.
static bool is_skipped(const char *name, simpler_operand to, simpler_operand from) {
    const simpler_operand operands[] = {to, from};
    return simpler_report_event(&(simpler_event){0, name, operands, strlen(name), 2, .settings.needs_library = true});
}

SIMPLER_KERNEL {
    int32_t *lengths = SIMPLER_DATA(int32_t, simpler_tensor_arg(args, 0)), storage[3][8];
    float *weights = SIMPLER_DATA(float, simpler_tensor_arg(args, 1));
    const simpler_operand known = tile(storage[0], SIMPLER_INT32), derived = tile(storage[1], SIMPLER_INT32);
    const simpler_operand floats = tile(storage[2], SIMPLER_FLOAT32);
    assert(lengths[7] == 7 && weights[0] != 1);

    assert(!is_skipped("TLOAD", known, global(lengths, SIMPLER_INT32)));
    assert(!is_skipped("TLOAD", floats, global(lengths, SIMPLER_FLOAT32)));
    assert(is_skipped("TLOAD", floats, global(weights, SIMPLER_FLOAT32)));
    assert(is_skipped("TLOAD", derived, global(weights, SIMPLER_INT32)));
    assert(is_skipped("TABS", floats, floats));
    assert(!is_skipped("TABS", derived, known));
    assert(!is_skipped("TABS", derived, derived));
    assert(is_skipped("TCVT", derived, floats));
    assert(is_skipped("TABS", known, derived));
    assert(is_skipped("TABS", derived, known));
}
