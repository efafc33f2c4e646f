// One block of the task: each core of a cluster calls its lane's kernel on its lane's payload.
// settings.sh names the kernels' sources. Each gets a namespace, since two lanes may share one.
#include <simpler/kernel.h>

#include <cstddef>

#undef SIMPLER_KERNEL
#define SIMPLER_KERNEL SIMPLER_INLINE void kernel_entry(__gm__ int64_t *args)

#if defined(__DAV_CUBE__) && defined(AIC_SOURCE)
namespace aic {
#include AIC_SOURCE
}
#endif
#if defined(__DAV_VEC__) && defined(AIV0_SOURCE)
namespace aiv0 {
#include AIV0_SOURCE
}
#endif
#if defined(__DAV_VEC__) && defined(AIV1_SOURCE)
namespace aiv1 {
#include AIV1_SOURCE
}
#endif

extern "C" __global__ __aicore__ void replay_entry(__gm__ simpler_payload *payloads) {
#if defined(__DAV_CUBE__) && defined(AIC_SOURCE)
    aic::kernel_entry(payloads[0].args);
#endif
#if defined(__DAV_VEC__) && defined(AIV0_SOURCE)
    if (get_subblockid() == 0) aiv0::kernel_entry(payloads[1].args);
#endif
#if defined(__DAV_VEC__) && defined(AIV1_SOURCE)
    if (get_subblockid() == 1) aiv1::kernel_entry(payloads[2].args);
#endif
}

extern "C" void launch_replay(void *payloads, void *stream) {
    replay_entry<<<1, nullptr, stream>>>((__gm__ simpler_payload *)payloads);
}
