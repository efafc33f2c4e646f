// One step of a Llama decoder: a token and its position in, the next token's logits out. No edge is written here. The
// runtime orders the tasks by the tensors that they use.
#include <simpler/orchestration.h>

namespace {

// As in decoder.py.
enum Kernel { EMBED, ADD_NORM, MATVEC, ATTEND, SWIGLU };
enum Tensor { EMBEDDING, GAINS, QKV, ATTN_OUT, GATE_UP, DOWN, LM_HEAD, ROTATIONS, CACHE, LOGITS };
enum Scalar { TOKEN, POSITION, EPSILON, BLOCKS, BUFFERS };

constexpr uint32_t MATVEC_ROWS = 64;  // The least that a block can take.

// tensor[index]
simpler_tensor at(Tensor which, uint32_t index) {
    const simpler_tensor all = simpler_run_tensor(which), one = simpler_slice(&all, 0, index, index + 1, 1);
    return simpler_reshape(&one, all.rank - 1, all.shape + 1);
}

// A product's input and its output each have two rows, whose sum is the vector. See store_split in kernels/tiles.h.
void output_pair(simpler_task *task, simpler_tensor *out, simpler_data_type type, uint32_t width) {
    const uint32_t shape[] = {2, width};
    simpler_output(task, out, type, 2, shape);
}

simpler_tensor zeros(uint32_t width) {
    const uint32_t shape[] = {2, width};
    simpler_tensor out;
    simpler_task task = simpler_allocation();
    simpler_label(&task, "zeros");
    simpler_output_filled(&task, &out, simpler_float(0), 2, shape);
    simpler_submit(&task);
    return out;
}

simpler_tensor embed(uint32_t token) {
    const simpler_tensor row = at(EMBEDDING, token);
    simpler_tensor out;
    simpler_task task = simpler_aiv(EMBED);
    simpler_label(&task, "embed");
    simpler_input(&task, &row);
    simpler_output(&task, &out, SIMPLER_FLOAT32, 1, row.shape);
    simpler_submit(&task);
    return out;
}

simpler_tensor add_norm(const char *label, const simpler_tensor &residual, const simpler_tensor &update, uint32_t nth) {
    const simpler_tensor gain = at(GAINS, nth);
    simpler_tensor out;
    simpler_task task = simpler_aiv(ADD_NORM);
    simpler_label(&task, label);
    simpler_inout(&task, &residual);
    simpler_input(&task, &update);
    simpler_input(&task, &gain);
    output_pair(&task, &out, SIMPLER_BFLOAT16, residual.shape[0]);
    simpler_add_scalar(&task, {simpler_run_scalar(EPSILON).bits, SIMPLER_FLOAT32});
    simpler_submit(&task);
    return out;
}

// The result is a new tensor, unless `into` is given.
simpler_tensor matvec(
    const char *label, const simpler_tensor &weights, const simpler_tensor &x, const simpler_tensor *into = nullptr
) {
    const uint64_t wanted = simpler_run_scalar(BLOCKS).bits, most = weights.shape[0] / MATVEC_ROWS;
    simpler_tensor out;
    simpler_task task = simpler_aic(MATVEC);
    simpler_label(&task, label);
    simpler_blocks(&task, wanted < most ? wanted : most);
    simpler_input(&task, &weights);
    simpler_input(&task, &x);
    if (into) {
        simpler_output_existing(&task, into);
    } else {
        output_pair(&task, &out, SIMPLER_FLOAT32, weights.shape[0]);
    }
    simpler_add_scalar(&task, simpler_run_scalar(BUFFERS));
    simpler_submit(&task);
    return into ? *into : out;
}

simpler_tensor attend(const simpler_tensor &qkv, uint32_t layer, uint32_t position) {
    const simpler_tensor rotation = at(ROTATIONS, position), cache = at(CACHE, layer);
    const simpler_tensor so_far = simpler_slice(&cache, 1, 0, position + 1, 1);
    const uint32_t width = qkv.shape[1] - cache.shape[0] * cache.shape[2];
    simpler_tensor out;
    simpler_task task = simpler_aiv(ATTEND);
    simpler_label(&task, "attend");
    simpler_blocks(&task, cache.shape[0] / 2);
    simpler_input(&task, &qkv);
    simpler_input(&task, &rotation);
    simpler_inout(&task, &so_far);
    output_pair(&task, &out, SIMPLER_BFLOAT16, width);
    simpler_submit(&task);
    return out;
}

simpler_tensor swiglu(const simpler_tensor &gate_up) {
    const uint32_t width = gate_up.shape[1] / 2;
    simpler_tensor out;
    simpler_task task = simpler_aiv(SWIGLU);
    simpler_label(&task, "swiglu");
    simpler_input(&task, &gate_up);
    output_pair(&task, &out, SIMPLER_BFLOAT16, width);
    simpler_submit(&task);
    return out;
}

}  // namespace

SIMPLER_ORCHESTRATION(decode_step) {
    const uint32_t layers = simpler_run_tensor(QKV).shape[0], position = simpler_run_scalar(POSITION).bits;
    const simpler_tensor logits = simpler_run_tensor(LOGITS);

    // Each half of a layer leaves an update, which the next norm adds to the residual.
    const simpler_tensor embedded = embed(simpler_run_scalar(TOKEN).bits);
    const simpler_tensor residual = simpler_with_label(&embedded, "residual");
    simpler_tensor update = zeros(residual.shape[0]);
    for (uint32_t layer = 0; layer < layers; ++layer) {
        simpler_tensor x = add_norm("attn_norm", residual, update, 2 * layer);
        x = attend(matvec("qkv", at(QKV, layer), x), layer, position);
        update = matvec("attn_out", at(ATTN_OUT, layer), x);

        x = add_norm("mlp_norm", residual, update, 2 * layer + 1);
        x = swiglu(matvec("gate_up", at(GATE_UP, layer), x));
        update = matvec("down", at(DOWN, layer), x);
    }
    matvec("lm_head", simpler_run_tensor(LM_HEAD), add_norm("last_norm", residual, update, 2 * layers), &logits);
}
