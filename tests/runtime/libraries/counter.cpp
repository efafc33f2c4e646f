// A kernel that uses no header of ours. It stores STEP times the number of its calls. With a scalar
// of 0 it first waits for the file GATE, which it then removes.
#include <unistd.h>

// g++ makes a static such as this unique in the process.
inline float &total() {
    static float value;
    return value;
}

extern "C" void kernel_entry(long *args) {
    while (args[1] == 0 && unlink(GATE) != 0) usleep(1000);
    (*reinterpret_cast<float **>(args[0]))[0] = total() += STEP;
}
