// What stands between the runtime and a function in C or C++, on a CPU. It keeps the function's
// table at hand, and turns its exceptions, failed assertions and aborts into the run's error.
// Every definition is weak, so any number of a library's sources may include this.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "table.h"

#ifdef __cpp_exceptions
#include <exception>
#include <typeinfo>
#endif

#define SIMPLER_EXPORT __attribute__((weak, visibility("default")))
#define SIMPLER_PRIVATE __attribute__((weak, visibility("hidden")))
#define SIMPLER_HERE simpler_source_at(__FILE__, __LINE__)

// Fails the run with a message in printf's form. It does not return.
#define simpler_fail(...) simpler_fail_at(SIMPLER_STATUS_FATAL, SIMPLER_HERE, __VA_ARGS__)

#ifdef __cplusplus
extern "C" {
#endif

// One call of a kernel or an orchestration function.
typedef struct simpler_frame {
    const void *table;
    void *runtime;
    simpler_fail_function *fail;
    int catches;
    jmp_buf exit;
    // The latest throw in this library, and its type.
    const void *thrown_from, *thrown_type;
} simpler_frame;

SIMPLER_EXPORT uint32_t SIMPLER_TABLE_VERSION = SIMPLER_VERSION;
SIMPLER_PRIVATE __thread simpler_frame *simpler_current;

static inline simpler_text simpler_text_of(const char *text) {
    simpler_text result = {text, strlen(text)};
    return result;
}

static inline simpler_source simpler_source_at(const char *file, uint32_t line) {
    simpler_source source = {simpler_text_of(file), line};
    return source;
}

// The call that returns to `address`, as an offset in this library. The host finds its line.
static inline simpler_source simpler_source_before(const void *address) {
    extern const char __ehdr_start[] __attribute__((visibility("hidden")));
    return simpler_source_at("+", address ? (uint32_t)((uintptr_t)address - (uintptr_t)__ehdr_start - 1) : 0);
}

// Leaves the function, whose run has failed.
__attribute__((noreturn)) static inline void simpler_unwind(void) {
#ifdef __cpp_exceptions
    if (simpler_current->catches) throw simpler_current;
#endif
    longjmp(simpler_current->exit, 1);
}

static inline void simpler_check(int32_t result) {
    if (__builtin_expect(result != 0, 0)) simpler_unwind();
}

static inline void simpler_report(uint32_t status, simpler_source source, const char *prefix, const char *detail) {
    char message[1024], site[4200] = "";
    snprintf(message, sizeof message, "%s%.900s", prefix, detail);
    if (source.line != 0) snprintf(site, sizeof site, "%.4096s:%u", source.file.start, source.line);
    simpler_current->fail(simpler_current->runtime, status, simpler_text_of(message), simpler_text_of(site));
}

__attribute__((cold, noreturn, format(printf, 3, 4))) static inline void
simpler_fail_at(uint32_t status, simpler_source source, const char *format, ...) {
    char message[512];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    simpler_report(status, source, "", message);
    simpler_unwind();
}

// Fails the run if there are to be `count` of `what` at a null pointer.
#define simpler_need(...) simpler_need_at(__VA_ARGS__, simpler_source_at("", 0))
static inline void simpler_need_at(const void *start, int64_t count, const char *what, simpler_source source) {
    if (start || count <= 0) return;
    simpler_fail_at(SIMPLER_STATUS_INVALID_ARGS, source, "a null pointer is given for %lld %s", (long long)count, what);
}

// Calls `body` within `frame`.
static inline void simpler_guard(simpler_frame *frame, void (*body)(void *), void *argument) {
    simpler_frame *const outer = simpler_current;
    simpler_current = frame;
    if (setjmp(frame->exit) == 0) {
#ifdef __cpp_exceptions
        frame->catches = 1;
        frame->thrown_from = frame->thrown_type = NULL;
        try {
            body(argument);
        } catch (simpler_frame *) {
        } catch (const std::exception &exception) {
#ifdef __cpp_rtti
            // The C++ library's own throws are not seen.
            if (frame->thrown_type != &typeid(exception)) frame->thrown_from = NULL;
#endif
            const simpler_source source = simpler_source_before(frame->thrown_from);
            simpler_report(SIMPLER_STATUS_FATAL, source, "it threw an exception: ", exception.what());
        } catch (...) {
            simpler_report(SIMPLER_STATUS_FATAL, simpler_source_before(frame->thrown_from), "it threw an exception", "");
        }
#else
        frame->catches = 0;
        body(argument);
#endif
    }
    simpler_current = outer;
}

// The linker's --wrap=abort and --wrap=__assert_fail send those calls here. Callers take both to
// throw nothing, so they cannot unwind.
__attribute__((weak)) void __real_abort(void);
__attribute__((weak)) void __real___assert_fail(const char *, const char *, unsigned, const char *);

SIMPLER_PRIVATE void __wrap_abort(void) {
    if (!simpler_current) __real_abort();
    simpler_report(SIMPLER_STATUS_FATAL, simpler_source_before(__builtin_return_address(0)), "it called abort", "");
    longjmp(simpler_current->exit, 1);
}

SIMPLER_PRIVATE void __wrap___assert_fail(const char *claim, const char *file, unsigned line, const char *function) {
    if (!simpler_current) __real___assert_fail(claim, file, line, function);
    simpler_report(SIMPLER_STATUS_FATAL, simpler_source_at(file, line), "an assertion failed: ", claim);
    longjmp(simpler_current->exit, 1);
}

// --wrap=__cxa_throw sends each throw here, so that the error can give its line.
__attribute__((weak)) void __real___cxa_throw(void *, void *, void (*)(void *));

SIMPLER_PRIVATE void __wrap___cxa_throw(void *exception, void *type, void (*destroy)(void *)) {
    if (simpler_current) simpler_current->thrown_from = __builtin_return_address(0), simpler_current->thrown_type = type;
    __real___cxa_throw(exception, type, destroy);
}

#ifdef __cplusplus
}
#endif
